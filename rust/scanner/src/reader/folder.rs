//! The files beside a model, for the scanner's own readers. Python's `Folder` does the same for the decoders.

use std::collections::{BTreeSet, VecDeque};
use std::os::unix::ffi::OsStrExt;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use super::flat::Index;
use super::{Facts, File, Host};
use crate::io::archive::Archive;
use crate::io::source::lock;
use crate::text::{Text, escape, to_path, unescape};
use crate::{Error, Model, Result, Source};

const CACHED_BYTES: u64 = 32 << 20;
/// What a listing or a small index counts for.
const LEAST_BYTES: u64 = 512 << 10;

/// A folder on a disk, in an archive or in a bucket.
pub trait Directory {
    fn open(&self, name: &str) -> Result<Option<Source>>;

    /// Of the files directly in it, sorted.
    fn names(&self) -> Result<Vec<Text>>;

    /// Fails if a request did, in a way that voids what was found. `error_kind` is the model's.
    fn check_requests(&self, _error_kind: Option<&str>) -> Result<()> {
        Ok(())
    }
}

/// What the shards of one model have in common is read once in a crawl.
#[derive(Default)]
pub struct Cache {
    indexes: Recent<Index>,
    listings: Recent<Vec<Text>>,
}

/// It notes what is asked of it: a change to any of that has the model read again.
pub(super) struct Folder<'a> {
    file: &'a File<'a>,
    directory: Box<dyn Directory + 'a>,
    cache: &'a Cache,
    watched: BTreeSet<Text>,
    pub claims: Vec<Text>,
}

impl<'a> Folder<'a> {
    /// A file that was given as bytes has none.
    pub fn of(file: &'a File, host: &'a dyn Host) -> Result<Option<Self>> {
        let directory: Option<Box<dyn Directory>> = match file.archive.is_some() || file.path.starts_with('/') {
            true => Some(Box::new(file)),
            false => host.folder(file.path)?,
        };
        let (cache, watched) = (host.cache(), BTreeSet::new());
        Ok(directory.map(|directory| Self { file, directory, cache, watched, claims: Vec::new() }))
    }

    /// A name that leads out of the folder is never opened.
    pub fn open(&mut self, name: &str) -> Result<Option<Source>> {
        let name = name.split('/').filter(|part| *part != ".").collect::<Vec<_>>().join("/");
        let raw = unescape(&name); // an escape may stand for a dot or a slash
        if raw.contains(&0) || raw.split(|&byte| byte == b'/').any(|part| matches!(part, b"" | b"..")) {
            return Ok(None);
        }
        self.watched.insert(name.as_str().into());
        self.directory.open(&name)
    }

    /// All of them, sorted. Only those with the suffix, such as `.bin`, are watched.
    pub fn names(&mut self, suffix: &str) -> Result<Arc<Vec<Text>>> {
        self.watched.insert(["*", suffix].concat().into());
        self.cache.listings.get(self.file, "", 0, || self.directory.names())
    }

    pub fn index(&mut self, name: &str) -> Result<Option<Arc<Index>>> {
        let source = self.open(name)?;
        source.map(|source| self.parse_index(name, &source)).transpose()
    }

    pub fn parse_index(&self, name: &str, source: &Source) -> Result<Arc<Index>> {
        self.cache.indexes.get(self.file, name, source.size(), || Index::read(source))
    }

    pub fn finish(self, facts: Facts) -> Result<Facts> {
        self.directory.check_requests(facts.model.as_ref().and_then(|model: &Model| model.error_kind.as_deref()))?;
        Ok(Facts { claims: self.claims, watched: self.watched.into_iter().collect(), ..facts })
    }
}

/// The folder of a local file or of a member.
impl Directory for &File<'_> {
    fn open(&self, name: &str) -> Result<Option<Source>> {
        let path = self.beside(name);
        let opened = match self.archive {
            Some(archive) => archive.find(&path).map(|member| archive.open(member)),
            None => Some(to_path(&path)).filter(|path| path.is_file()).map(|path| Source::open(&path)),
        };
        opened.transpose().map_err(|error| Error::of_kind(error.kind(), format!("{name}: {error}")))
    }

    fn names(&self) -> Result<Vec<Text>> {
        let folder = self.beside("");
        if let Some(archive) = self.archive {
            return Ok(archive.names_in(&folder).into_iter().map(Into::into).collect());
        }
        let unlisted = |error| Error::Unreadable(format!("its folder cannot be listed: {}", Error::from(error)));
        let mut names = Vec::new();
        for entry in std::fs::read_dir(to_path(&folder)).map_err(unlisted)? {
            let entry = entry.map_err(unlisted)?;
            if !entry.file_type().is_ok_and(|kind| kind.is_dir() || (kind.is_symlink() && entry.path().is_dir())) {
                names.push(escape(entry.file_name().as_bytes()).into());
            }
        }
        names.sort_unstable();
        Ok(names)
    }
}

/// The latest results, the newest first.
struct Recent<T>(Mutex<VecDeque<Arc<Slot<T>>>>);

struct Slot<T> {
    archive: Weak<Archive>,
    path: String,
    size: u64,
    value: OnceLock<Result<Arc<T>>>,
}

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Recent<T> {
    /// Threads that want the same name wait for the first.
    fn get(&self, beside: &File, name: &str, size: u64, read: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        let (archive, path) = (beside.archive.map(Arc::downgrade).unwrap_or_default(), beside.beside(name));
        let mut slots = lock(&self.0);
        let at = slots.iter().position(|it| it.path == path && it.size == size && it.archive.ptr_eq(&archive));
        let known = at.and_then(|at| slots.remove(at));
        let slot = known.unwrap_or_else(|| Arc::new(Slot { archive, path, size, value: OnceLock::new() }));
        let mut total = size;
        slots.retain(|slot| {
            total = total.saturating_add(slot.size.max(LEAST_BYTES));
            total <= CACHED_BYTES
        });
        slots.push_front(slot.clone());
        drop(slots);
        slot.value.get_or_init(|| read().map(Arc::new)).clone()
    }
}
