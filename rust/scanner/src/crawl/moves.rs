//! Telling a model by its content: the same file read again, or under another name.

use std::io::Read;
use std::os::unix::fs::FileExt;

use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_64;

use super::ledger::{Evidence, Identity, Record, Version};
use crate::io::in_flight::Latency;
use crate::io::sample::{hash_blocks, prefetch};
use crate::io::source::open_file;
use crate::rows::model::{Model, Status};
use crate::text::to_path;

/// Of the models that share a key, so many are compared in full.
const MOST_CANDIDATES: usize = 64;

impl Evidence {
    pub fn of(model: &Model, sample: Option<u64>) -> Self {
        let companion_sha256 = model.metadata.iter().find(|row| row.key == "companion_sha256");
        Self {
            sample,
            companions: None,
            companion_sha256: companion_sha256.map(|row| xxh3_64(row.value.as_bytes())),
            has_crcs: model.content_fingerprint.is_some(),
        }
    }
}

/// Of a local file.
pub(super) fn sample(path: &str, latency: &Latency) -> Option<u64> {
    let (file, metadata) = super::is_local_file(path).then(|| latency.time(|| open_file(&to_path(path))).ok())??;
    latency.time(|| sample_of_file(&file, metadata.len(), latency.is_high()))
}

pub(super) fn sample_of_file(file: &std::fs::File, size: u64, is_slow: bool) -> Option<u64> {
    prefetch(file, size, is_slow);
    hash_blocks(size, |block, offset| file.read_exact_at(block, offset).ok())
}

pub(super) fn sample_of_bytes(bytes: &[u8]) -> Option<u64> {
    hash_blocks(bytes.len() as u64, |block, offset| bytes.get(offset as usize..)?.read_exact(block).ok())
}

impl Version {
    pub fn of(record: &Record, stored_in: Option<Identity>) -> Option<Self> {
        Some(Self {
            path: record.path.clone(),
            identity: record.identity(),
            stored_in,
            written: record.written(),
            model: record.artifact()?.clone(),
            evidence: record.evidence.as_deref().copied().unwrap_or_default(),
            is_readable: match record.artifact()?.status {
                Status::Unreadable => false,
                Status::Refused => !record.retry,
                Status::Ok | Status::Damaged => true,
            },
            reader: record.reader,
            checksummed: record.checksummed,
            since: record.since,
        })
    }

    /// Of each model in a file.
    pub fn all_of(record: &Record) -> impl Iterator<Item = Self> {
        record.with_inner().filter_map(|model| Self::of(model, record.identity()))
    }

    /// A `chmod`, a newer reader or a first checksum has a model read again, and modifies nothing.
    pub fn is_modified(&self, new: &Self) -> bool {
        let companions_changed = self.reader == new.reader && self.model.companions != new.model.companions;
        self.model.status != new.model.status
            || !self.was_written_with(new)
            || (self.is_readable && !self.is_rebuilt() && (companions_changed || !self.has_content_of(new)))
    }

    /// The strongest evidence that both sides have decides.
    pub fn has_content_of(&self, other: &Self) -> bool {
        let agree = |a: Option<u64>, b: Option<u64>| Some(a? == b?);
        let (ours, theirs) = (self.evidence, other.evidence);
        let companions = agree(ours.companion_sha256, theirs.companion_sha256);
        let read_alike = (self.reader, self.checksummed) == (other.reader, other.checksummed);
        let facts = (read_alike && !self.is_rebuilt()).then_some(self.model.facts == other.model.facts);
        let looks_alike = self.identity == other.identity
            || (self.path == other.path && self.was_written_with(other))
            || (ours.has_crcs && facts == Some(true));
        self.is_readable
            && other.is_readable
            && companions.or(agree(ours.companions, theirs.companions)) != Some(false)
            && agree(self.model.sha256, other.model.sha256)
                .unwrap_or(looks_alike && facts != Some(false) && agree(ours.sample, theirs.sample) != Some(false))
    }

    /// Made from the tables after the ledger was lost. They hold only a size, and a time in microseconds.
    fn is_rebuilt(&self) -> bool {
        self.model.facts == 0
    }

    fn was_written_with(&self, other: &Self) -> bool {
        let rough = |version: &Self| version.written.map(|(size, modified, _)| (size, modified.div_euclid(1000)));
        // Format version 1 has no mark for the members of a tar.
        let unmarked = other.written.map(|(size, modified, _)| (size, modified, 0));
        self.written == other.written || self.written == unmarked || (self.is_rebuilt() && rough(self) == rough(other))
    }

    /// Two versions with the same content share at least one.
    fn keys(&self) -> [Option<Identity>; 3] {
        let crcs = self.evidence.has_crcs.then_some(self.model.facts);
        let key = |hash: Option<u64>| Some((self.identity?.0, hash? as i64));
        [self.identity, key(self.model.sha256), key(crcs)]
    }
}

/// For each of `new`, the one of `old` that it continues. Among equal copies, the most similar path wins.
pub(super) fn pair(old: &[Version], new: &[Version], may_follow: fn(&Version, &Version) -> bool) -> Vec<Option<usize>> {
    let (mut origins, mut taken) = (vec![None; new.len()], vec![false; old.len()]);
    for (depth, key) in [usize::MAX, 3, 2, 1, 0].into_iter().flat_map(|depth| (0..3).map(move |key| (depth, key))) {
        let mut waiting: HashMap<_, Vec<usize>> = HashMap::default();
        for (at, version) in old.iter().enumerate().rev().filter(|(at, _)| !taken[*at]) {
            if let Some(key) = version.keys()[key] {
                waiting.entry((key, tail(&version.path, depth))).or_default().push(at);
            }
        }
        if waiting.is_empty() {
            continue;
        }
        for (version, origin) in new.iter().zip(&mut origins).filter(|(_, origin)| origin.is_none()) {
            let key = version.keys()[key].map(|key| (key, tail(&version.path, depth)));
            let Some(candidates) = key.and_then(|key| waiting.get_mut(&key)) else { continue };
            let fits = |&at: &usize| may_follow(&old[at], version) && old[at].has_content_of(version);
            if let Some(back) = candidates.iter().rev().take(MOST_CANDIDATES).position(fits) {
                let at = candidates.remove(candidates.len() - 1 - back);
                (*origin, taken[at]) = (Some(at), true);
            }
        }
    }
    origins
}

/// The last `depth` names of a path.
fn tail(path: &str, depth: usize) -> &str {
    let Some(skip) = depth.checked_sub(1) else { return "" };
    path.rmatch_indices('/').nth(skip).map_or(path, |(slash, _)| &path[slash..])
}
