//! Listing a tar: by seeking from header to header, or for a compressed one, by running through it once.

use std::io::{self, Read};

use flate2::CrcReader;
use tar::{Entries, Entry, EntryType};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::packed::Packed;
use super::{Content, MediaCount, Member, link_target, member_name};
use crate::error::{damaged, refused, truncated};
use crate::formats::trust;
use crate::io::sample::hash_blocks;
use crate::{Error, Result, Source, limits, memory};

const LARGE_MEMBER: u64 = 1 << 20;
const DISTANT_END: u64 = 2048;

pub fn list_plain(source: &Source, members: &mut Vec<Member>) -> Result<()> {
    let mut archive = tar::Archive::new(source.reader());
    list(archive.entries_with_seek().map_err(explain)?, members, |name, entry| {
        let content = source.slice(entry.raw_file_position(), entry.size()).map_err(|_| cut_short())?;
        let may_hold_weights = trust(name).is_some() || content.size() > LARGE_MEMBER;
        let mark = may_hold_weights.then(|| mark(&content, name, entry.header().mtime().unwrap_or(0))).flatten();
        Ok((Content::Plain(content), mark.unwrap_or(0)))
    })
}

/// It stands in for a CRC, since build tools give every member one fixed time. Samples alone may agree by chance.
fn mark(content: &Source, name: &str, modified: u64) -> Option<u32> {
    // The end comes with the request for the next header.
    let part = content.skip(if content.is_distant() { content.size().saturating_sub(DISTANT_END) } else { 0 }).ok()?;
    let sample =
        hash_blocks(part.size(), |block, at| (&*part.read(at, block.len() as u64).ok()?).read_exact(block).ok())?;
    Some(xxh3_64_with_seed(name.rsplit('/').next()?.as_bytes(), sample ^ modified) as u32)
}

pub fn list_packed(source: &Source, members: &mut Vec<Member>) -> Result<()> {
    let mut packed = Packed::new(source)?;
    let mut archive = tar::Archive::new(packed.stream()?);
    let mut media = MediaCount::default();
    list(archive.entries().map_err(explain)?, members, |name, entry| {
        media.add(name);
        let (offset, size) = (entry.raw_file_position(), entry.size());
        let mut entry = CrcReader::new(entry);
        let ends = packed.member(&mut entry, offset, size, !media.is_bulk(name))?;
        Ok((Content::Packed(ends), entry.crc().sum()))
    })?;
    // The compression's own checksum comes last.
    io::copy(&mut archive.into_inner(), &mut io::sink()).map(drop).map_err(explain)
}

fn list<R: Read>(
    entries: Entries<R>,
    members: &mut Vec<Member>,
    mut content_of: impl FnMut(&str, &mut Entry<R>) -> Result<(Content, u32)>,
) -> Result<()> {
    for entry in entries {
        if members.len() as u64 == limits::ZIP_MEMBERS {
            return Err(refused!("the tar has more than {} members", limits::ZIP_MEMBERS));
        }
        memory::reserve(size_of_val(&members[..]) as u64)?;
        let mut entry = entry.map_err(explain)?;
        let name = member_name(&entry.path_bytes());
        let target = entry.link_name_bytes().unwrap_or_default().into_owned();
        let (mut fault, mut crc32) = (None, 0);
        let content = match entry.header().entry_type() {
            EntryType::Link => Content::Link(member_name(&target)),
            EntryType::Symlink => Content::Link(link_target(&name, &target)),
            kind if kind.is_gnu_sparse() || name.contains("GNUSparseFile.") => Content::Faulty(
                Error::Unsupported("it is a sparse member: pack the tar without --sparse".into()).into(),
            ),
            EntryType::Regular | EntryType::Continuous => match content_of(&name, &mut entry) {
                Ok((content, mark)) => {
                    crc32 = mark;
                    content
                }
                Err(error) => {
                    fault = Some(error.clone().within(&name));
                    Content::Faulty(error.into())
                }
            },
            _ => continue,
        };
        let modified = entry.header().mtime().unwrap_or(0) as i64;
        members.push(Member { name, size: entry.size(), modified, crc32, number: members.len(), content });
        fault.map_or(Ok(()), Err)?;
    }
    Ok(())
}

/// The library's own words may quote the file.
pub(super) fn explain(error: io::Error) -> Error {
    error.downcast().unwrap_or_else(|error| match error.kind() {
        io::ErrorKind::UnexpectedEof => cut_short(),
        _ => damaged!("the tar is truncated or corrupt"),
    })
}

pub(super) fn cut_short() -> Error {
    truncated!("the tar is truncated")
}
