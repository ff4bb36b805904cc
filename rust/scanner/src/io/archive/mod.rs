//! Zips and tars as folders of files. A member is a [`Source`], and none is ever written out under its name.

mod packed;
mod tar;

use std::sync::OnceLock;

use foldhash::HashSet;

use crate::error::{damaged, refused};
use crate::formats::suffix;
use crate::io::zip::Zip;
use crate::text::{Text, escape, unescape};
use crate::{Error, Result, Source, limits};

const MEDIA: [&str; 22] = [
    "jpg", "jpeg", "png", "webp", "gif", "bmp", "tif", "tiff", "heic", "avif", "ppm", "dcm", "svg", "wav", "flac",
    "mp3", "ogg", "opus", "m4a", "mp4", "webm", "avi",
];
/// With more members than this under one such suffix, it is believed. Apps do ship a model or two as `.mp3`.
const MOST_MEDIA_EXAMINED: usize = 1000;
const LONGEST_LINK_CHAIN: usize = 8;
const LONGEST_LINK: u64 = 4096;
/// In a distant archive, smaller members share requests if they are read in order.
const WORTH_ITS_OWN_REQUEST: u64 = 4 << 20;

pub struct Archive {
    /// Sorted by name. Of several with one name, the last in the archive.
    members: Vec<Member>,
    zip: Option<Zip>,
    is_distant: bool,
    corrupt: OnceLock<Result<Vec<Text>>>,
    /// What ended the listing early. The members before that place are sound.
    pub fault: Option<Error>,
}

pub struct Member {
    pub name: Text,
    pub size: u64,
    /// In seconds since 1970.
    modified: i64,
    /// In a plain tar, a hash of samples that stands in for one, or 0.
    pub crc32: u32,
    /// Its place in the archive.
    number: usize,
    content: Content,
}

impl Member {
    pub fn modified_ns(&self) -> i64 {
        self.modified.saturating_mul(1_000_000_000)
    }

    pub fn is_link(&self) -> bool {
        matches!(self.content, Content::Link(_))
    }
}

enum Content {
    Zipped,
    Plain(Source),
    Packed(packed::Ends),
    /// The name of another member.
    Link(Text),
    Faulty(Box<Error>),
}

impl Archive {
    /// `kind` is what the scan called it, and `depth` the number of archives around it.
    pub fn new(source: &Source, kind: &str, depth: usize) -> Result<Self> {
        if depth >= limits::ARCHIVE_DEPTH {
            return Err(refused!("archives are nested more than {} deep", limits::ARCHIVE_DEPTH));
        }
        let (members, is_distant) = (Vec::new(), source.is_distant());
        let mut archive = Self { members, zip: None, is_distant, corrupt: OnceLock::new(), fault: None };
        match kind {
            "zip" => archive.list_zip(source)?,
            "tar" => archive.fault = tar::list_plain(source, &mut archive.members).err(),
            _ if kind.starts_with("tar.") => archive.fault = tar::list_packed(source, &mut archive.members).err(),
            _ => {
                let cause = format!("{kind} archives are not opened: repack it as a zip or a tar.gz, or exclude it");
                return Err(Error::Unsupported(cause));
            }
        }
        if let Some(error @ Error::Unreadable(_)) = archive.fault {
            return Err(error);
        }
        archive.members.sort_unstable_by(|a, b| a.name.cmp(&b.name).then(b.number.cmp(&a.number)));
        archive.members.dedup_by(|a, b| a.name == b.name);
        Ok(archive)
    }

    /// The member of this name; for a link, the one that it leads to.
    pub fn find(&self, name: &str) -> Option<&Member> {
        let named = |name: &str| {
            self.members.binary_search_by(|member| member.name.as_str().cmp(name)).ok().map(|at| &self.members[at])
        };
        let mut member = named(name)?;
        for _ in 0..LONGEST_LINK_CHAIN {
            let Content::Link(target) = &member.content else { break };
            member = named(target).unwrap_or(member);
        }
        Some(member)
    }

    /// The names of the files directly in a folder, which is empty or ends with a slash.
    pub fn names_in(&self, folder: &str) -> Vec<&str> {
        let first = self.members.partition_point(|member| member.name.as_str() < folder);
        let below = self.members[first..].iter().map_while(|member| member.name.strip_prefix(folder));
        below.filter(|name| !name.contains('/')).collect()
    }

    pub fn open(&self, member: &Member) -> Result<Source> {
        match (&member.content, &self.zip) {
            (Content::Plain(source), _) => Ok(source.clone()),
            (Content::Packed(ends), _) => Ok(ends.open()),
            (Content::Zipped, Some(zip)) => zip.open_lazily(&zip.entries()[member.number]),
            (Content::Faulty(error), _) => Err(*error.clone()),
            _ => Err(damaged!("a symlink to a file that is not in the archive")),
        }
    }

    /// In the archive's order, all members but the pictures and sounds of a data set.
    pub fn candidates(&self) -> Vec<&Member> {
        let mut media = MediaCount::default();
        self.members.iter().for_each(|member| media.add(&member.name));
        let mut members: Vec<_> = self.members.iter().filter(|member| !media.is_bulk(&member.name)).collect();
        members.sort_unstable_by_key(|member| member.number);
        members
    }

    /// None in a tar.
    pub fn is_compressed(&self, name: &str) -> Option<bool> {
        Some(self.zip.as_ref()?.entries()[self.find(name)?.number].is_compressed())
    }

    /// Whether a member costs the same in any order.
    pub fn is_at_hand(&self, member: &Member) -> bool {
        match &self.find(&member.name).unwrap_or(member).content {
            Content::Packed(ends) => ends.is_whole(),
            _ => !self.is_distant || member.size > WORTH_ITS_OWN_REQUEST,
        }
    }

    /// Sorted. Reads every byte of a zip, once. A compressed tar was held against its own checksum when it was listed.
    pub fn corrupt_members(&self) -> Result<&[Text]> {
        let Some(zip) = &self.zip else { return Ok(&[]) };
        let corrupt = self.corrupt.get_or_init(|| {
            let numbers: HashSet<_> =
                zip.corrupt_entries(&mut zip.source().sequential(), &mut |_, _| {})?.into_iter().collect();
            let is_corrupt = |name: &&Text| self.find(name).is_some_and(|member| numbers.contains(&member.number));
            Ok(self.members.iter().map(|member| &member.name).filter(is_corrupt).cloned().collect())
        });
        corrupt.as_deref().map_err(Error::clone)
    }

    fn list_zip(&mut self, source: &Source) -> Result<()> {
        let zip = Zip::new(source)?;
        if zip.entries().iter().fold(0u64, |sum, entry| sum.saturating_add(entry.compressed_size)) > source.size() {
            return Err(refused!("its members overlap, as those of a zip bomb do"));
        }
        for (number, entry) in zip.entries().iter().enumerate() {
            // Some Windows tools write backslashes.
            let mut path = unescape(&entry.name);
            path.iter_mut().filter(|byte| **byte == b'\\').for_each(|byte| *byte = b'/');
            if path.ends_with(b"/") {
                continue;
            }
            let name = member_name(&path);
            let content = match entry.is_link && entry.size <= LONGEST_LINK {
                true => (zip.open(entry).and_then(|target| Ok(Content::Link(link_target(&name, &target.read_all()?)))))
                    .unwrap_or_else(|error| Content::Faulty(error.into())),
                false => Content::Zipped,
            };
            let (size, modified, crc32) = (entry.size, entry.modified(), entry.crc32);
            self.members.push(Member { name, size, modified, crc32, number, content });
        }
        self.zip = Some(zip);
        Ok(())
    }
}

/// The members with each suffix of `MEDIA`.
#[derive(Default)]
struct MediaCount([usize; MEDIA.len()]);

impl MediaCount {
    fn add(&mut self, name: &str) {
        if let Some(kind) = Self::kind(name) {
            self.0[kind] += 1;
        }
    }

    fn is_bulk(&self, name: &str) -> bool {
        Self::kind(name).is_some_and(|kind| self.0[kind] > MOST_MEDIA_EXAMINED)
    }

    fn kind(name: &str) -> Option<usize> {
        let suffix = suffix(name);
        MEDIA.iter().position(|known| known.eq_ignore_ascii_case(suffix))
    }
}

/// The name that unpacking would give: with no leading slash or `..`, and no `.`.
fn member_name(path: &[u8]) -> Text {
    let (path, mut parts) = (escape(path), Vec::new());
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            part => parts.push(part),
        }
    }
    parts.join("/").into()
}

fn link_target(link: &str, target: &[u8]) -> Text {
    match target {
        [b'/', ..] => link.into(),
        _ => member_name(&[&unescape(link), &b"/../"[..], target].concat()),
    }
}
