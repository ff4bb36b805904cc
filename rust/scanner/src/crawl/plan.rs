//! Which files a crawl must read, and which it may call gone.

use foldhash::{HashMap, HashSet};

use super::ledger::{Ledger, Record, from_msgpack, to_msgpack};
use super::settle::{Settled, settle};
use super::shard::{Job, Order};
use super::snapshots::Snapshots;
use super::walk::{Listing, Obstacle, Seen};
use super::{Excludes, ancestors, below, is_local, split};
use crate::detect::suffixes::suffix;
use crate::hub;
use crate::rows::model::Status;
use crate::{Error, Result};

/// An id is `crawl << 40 | shard << 20 | number`, so it says which crawl wrote the row. Shard 0 is the driver.
pub(super) const CRAWL_SHIFT: u32 = 40;
pub(super) const SHARD_SHIFT: u32 = 20;
const LOST_MOUNT: &str = "it was a mount point and is one no longer: mount it again, or run `modelindex forget` on it";
const NAMED_BLOB: &str = "a blob of a Hugging Face cache, which is read under its name in a snapshot";

/// What makes a crawl read a file that has not changed.
#[derive(Default)]
pub struct Policy {
    pub full: bool,
    pub checksum: bool,
    /// The version of each format's reader.
    pub readers: std::collections::HashMap<String, u32>,
    /// That of the formats not listed, and of recognition itself.
    pub other_readers: u32,
}

impl Policy {
    pub(super) fn reader(&self, format: &str) -> u32 {
        self.readers.get(format).copied().unwrap_or(self.other_readers)
    }

    fn wants_again(&self, record: &Record) -> bool {
        self.full
            || record.retry
            || (self.checksum && !record.checksummed && record.with_inner().any(|record| record.artifact().is_some()))
            || record.with_inner().any(|record| record.reader != self.reader(record.format()))
    }
}

pub struct Plan {
    pub(super) crawl_id: i64,
    pub(super) roots: Vec<String>,
    pub(super) policy: Policy,
    /// The records that stay, and those that shards have returned.
    pub(super) ledger: Ledger,
    /// The records of files that are gone, or are being read again.
    pub(super) replaced: Vec<Record>,
    pub(super) files_read: usize,
    pub(super) mounts_changed: bool,
    jobs: Vec<Job>,
}

impl Plan {
    /// Fails if a root is empty where the ledger knows models: that is what a lost mount looks like.
    pub fn new(
        crawl_id: i64,
        ledger: Ledger,
        roots: Vec<String>,
        listing: Listing,
        excludes: &Excludes,
        policy: Policy,
    ) -> Result<Self> {
        let Ledger { mut records, mounts: old_mounts } = ledger;
        let Listing { mut seen, mut mounts } = listing;
        let covered = |path: &str| roots.iter().any(|root| below(path, root).is_some() && !excludes.hides(root, path));
        for root in roots.iter().filter(|root| !seen.iter().any(|seen| below(&seen.path, root).is_some())) {
            let in_root = records.iter().filter(|record| below(&record.path, root).is_some() && covered(&record.path));
            let models = in_root.flat_map(Record::with_inner).filter_map(Record::artifact).count();
            if models > 0 {
                return Err(Error::Unreadable(format!(
                    "{root} is empty, but the warehouse knows {models} models there. If it is a lost mount, mount it \
                     again; if they are really gone, run `modelindex forget {root}`"
                )));
            }
        }

        pass_over_hub_files(&mut seen);
        let mut matches = match_up(&records, &mut seen);
        for mount in &old_mounts {
            let misses = |(record, found): (&Record, &Option<usize>)| {
                found.is_none()
                    && record.path != *mount
                    && below(&record.path, mount).is_some()
                    && covered(&record.path)
            };
            if !covered(mount) {
                mounts.push(mount.clone());
            } else if !mounts.contains(mount) && records.iter().zip(&matches).any(misses) {
                mounts.push(mount.clone());
                if !seen.iter().any(|seen| seen.obstacle.is_some() && below(mount, &seen.path).is_some()) {
                    seen.push(Seen {
                        path: mount.clone(),
                        stamp: None,
                        obstacle: Some(Obstacle::Unlisted(LOST_MOUNT.into()).into()),
                    });
                    matches = match_up(&records, &mut seen);
                }
            }
        }
        mounts.sort_unstable();
        mounts.dedup();

        let gaps: HashSet<&str> =
            seen.iter().filter(|seen| seen.obstacle.is_some()).map(|seen| seen.path.as_str()).collect();
        let is_gone =
            |path: &str| covered(path) && (gaps.is_empty() || !ancestors(path).any(|above| gaps.contains(above)));
        let mut stale: Vec<bool> = (records.iter().zip(&matches))
            .map(|(record, found)| found.map_or_else(|| is_gone(&record.path), |at| !is_current(record, &seen[at])))
            .collect();
        let mut is_new = vec![true; seen.len()];
        matches.iter().flatten().for_each(|&at| is_new[at] = false);

        let mut touched = Touched::default();
        if records.iter().any(|record| record.links.is_some()) {
            seen.iter().zip(&is_new).filter(|(_, new)| **new).for_each(|(seen, _)| touched.add(&seen.path, true));
            for at in (0..records.len()).filter(|&at| stale[at]) {
                touched.add(&records[at].path, matches[at].is_none());
            }
        }
        for (at, record) in records.iter().enumerate().filter(|(at, _)| matches[*at].is_some()) {
            // A model that is itself a root has companions that no listing shows.
            let depends_on_changes = || {
                record.links.as_ref().is_some_and(|links| {
                    touched.affects(&record.path, &links.watched)
                        || (!links.watched.is_empty() && roots.contains(&record.path))
                })
            };
            stale[at] |= policy.wants_again(record) || depends_on_changes();
        }
        let out_of_reach = records.iter_mut().zip(&matches).filter(|(_, found)| found.is_none());
        out_of_reach.for_each(|(record, _)| touched.defer(record));
        // A companion that reads as a model of its own has no rows. It needs them if its owner lets go of it.
        let owners: HashSet<&str> = (records.iter().zip(&stale))
            .filter(|(record, stale)| **stale && record.links.is_some())
            .map(|(record, _)| record.path.as_str())
            .collect();
        for (at, record) in
            records.iter().enumerate().filter(|(_, record)| record.model.as_ref().is_some_and(|model| model.hidden))
        {
            stale[at] |= matches[at].is_some() && record.owner.as_deref().is_some_and(|owner| owners.contains(owner));
        }

        let mut past = vec![(false, false); seen.len()];
        let (mut kept, mut replaced) = (Vec::with_capacity(seen.len()), Vec::new());
        for ((record, found), stale) in records.into_iter().zip(matches).zip(stale) {
            if let (Some(at), true) = (found, stale) {
                (is_new[at], past[at]) = (true, (record.artifact().is_some(), may_have_failed_checksum(&record)));
            }
            if stale { replaced.push(record) } else { kept.push(record) }
        }
        let to_read = seen.into_iter().zip(past).zip(is_new).filter(|(_, read)| *read);
        let mut jobs: Vec<_> = to_read
            .map(|((seen, (was_model, suspect)), _)| Job { seen, was_model, checksum: policy.checksum || suspect })
            .collect();
        jobs.sort_unstable_by(|a, b| a.seen.path.cmp(&b.seen.path));
        let (files_read, mounts_changed) = (jobs.len(), mounts != old_mounts);
        Ok(Self {
            crawl_id,
            roots,
            policy,
            ledger: Ledger { records: kept, mounts },
            replaced,
            files_read,
            mounts_changed,
            jobs,
        })
    }

    /// Retire everything at or below the paths.
    pub fn forget(crawl_id: i64, mut ledger: Ledger, paths: Vec<String>) -> Self {
        let forgotten = |path: &str| paths.iter().any(|folder| below(path, folder).is_some());
        let replaced: Vec<_> = ledger.records.extract_if(.., |record| forgotten(&record.path)).collect();
        let mut touched = Touched::default();
        replaced.iter().for_each(|record| touched.add(&record.path, true));
        ledger.records.iter_mut().for_each(|record| touched.defer(record));
        let mounts_changed = ledger.mounts.extract_if(.., |mount| forgotten(mount)).count() > 0;
        Self {
            crawl_id,
            roots: paths,
            policy: Policy::default(),
            ledger,
            replaced,
            files_read: 0,
            mounts_changed,
            jobs: Vec::new(),
        }
    }

    pub fn files_to_read(&self) -> usize {
        self.files_read
    }

    /// The work, as bytes that [`Shard::new`](super::Shard::new) takes on any machine.
    pub fn take_shards(&mut self, files_per_shard: usize) -> Vec<Vec<u8>> {
        let size = files_per_shard.max(1 + (self.jobs.len() >> (CRAWL_SHIFT - SHARD_SHIFT)));
        let mut jobs = std::mem::take(&mut self.jobs).into_iter();
        let batches =
            std::iter::from_fn(|| Some(jobs.by_ref().take(size).collect::<Vec<_>>()).filter(|jobs| !jobs.is_empty()));
        let first_id = |shard: i64| self.crawl_id << CRAWL_SHIFT | shard << SHARD_SHIFT;
        (1..).zip(batches).map(|(shard, jobs)| to_msgpack(&Order { first_id: first_id(shard), jobs })).collect()
    }

    /// Take the records that a shard has returned.
    pub fn record(&mut self, records: &[u8]) -> Result<usize> {
        let mut records: Vec<Record> = from_msgpack(records)?;
        let sign = |record: &mut Record| record.reader = self.policy.reader(record.format());
        for record in &mut records {
            self.files_read += record.inner().len();
            sign(record);
            record.links.iter_mut().flat_map(|links| &mut links.inner).for_each(sign);
        }
        let count = records.len();
        self.ledger.records.append(&mut records);
        Ok(count)
    }

    pub fn finish(self) -> Settled {
        settle(self)
    }
}

fn pass_over_hub_files(seen: &mut [Seen]) {
    let snapshots = Snapshots::new(seen.iter().map(|seen| (seen.path.as_str(), seen.stamp)));
    let note =
        |seen: &Seen| snapshots.name_of(&seen.path, seen.stamp).map(|_| NAMED_BLOB).or(hub::bookkeeping(&seen.path));
    let passed: Vec<_> = seen.iter().enumerate().filter_map(|(at, seen)| Some((at, note(seen)?))).collect();
    for (at, note) in passed {
        seen[at].obstacle = Some(Obstacle::Passed(note.into()).into());
    }
}

/// For each record, its place in `seen`. Roots may overlap, so what was seen twice is dropped first.
fn match_up(records: &[Record], seen: &mut Vec<Seen>) -> Vec<Option<usize>> {
    let places: HashMap<&str, usize> = seen.iter().enumerate().map(|(at, seen)| (seen.path.as_str(), at)).collect();
    if places.len() == seen.len() {
        return records.iter().map(|record| places.get(record.path.as_str()).copied()).collect();
    }
    seen.sort_unstable_by(|a, b| a.path.cmp(&b.path));
    seen.dedup_by(|a, b| a.path == b.path);
    match_up(records, seen)
}

/// Such a file is checksummed whenever it is read again, or a `chmod` would make it sound.
fn may_have_failed_checksum(record: &Record) -> bool {
    let is_faulty = |record: &Record| record.artifact().map_or(record.unread, |model| model.status != Status::Ok);
    record.checksummed && record.with_inner().any(is_faulty)
}

fn is_current(record: &Record, seen: &Seen) -> bool {
    match (&record.stamp, &seen.stamp, seen.obstacle.as_deref()) {
        (Some(old), Some(new), None) => {
            old.is_same_version(new)
                // An archived object stays skipped: asking again would cost a request for each, every night.
                && (record.role != super::ledger::Role::Skipped || !is_local(&record.path))
                && record.note.as_deref() != Some(NAMED_BLOB)
        }
        (
            old,
            new,
            Some(
                Obstacle::Skipped(note)
                | Obstacle::Unreadable(note)
                | Obstacle::Unlisted(note)
                | Obstacle::Passed(note),
            ),
        ) => old == new && record.note.as_deref() == Some(note),
        _ => false,
    }
}

/// The files that changed, and the listings that did, in the form in which decoders watch them.
#[derive(Default)]
struct Touched(HashSet<String>);

impl Touched {
    fn add(&mut self, path: &str, came_or_went: bool) {
        self.0.insert(path.into());
        if came_or_went {
            let (folder, name) = split(path);
            self.0.extend([format!("{folder}*"), format!("{folder}*.{}", suffix(name))]);
        }
    }

    /// A change is seen only once, so a model that this crawl does not cover is left for the next one that does.
    fn defer(&self, record: &mut Record) {
        record.retry |= record.links.as_ref().is_some_and(|links| self.affects(&record.path, &links.watched));
    }

    fn affects(&self, model: &str, watched: &[crate::text::Text]) -> bool {
        !self.0.is_empty() && watched.iter().any(|name| self.0.contains(&[split(model).0, name].concat()))
    }
}
