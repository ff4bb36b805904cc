//! Which files a crawl must read, and which it may call gone.

use foldhash::HashSet;

use super::comparison::Comparison;
use super::ledger::{Ledger, Record, Version, from_msgpack, to_msgpack};
use super::shard::{Job, Order, may_go_with_model};
use super::walk::{Listing, Seen, link_target};
use super::{Scope, below, guards, split};
use crate::Result;
use crate::formats::suffix;
use crate::rows::model::Status;

/// An id is `crawl << 40 | shard << 20 | number`, so it says which crawl wrote the row. Shard 0 is the driver.
pub(super) const CRAWL_SHIFT: u32 = 40;
pub(super) const SHARD_SHIFT: u32 = 20;

/// The choices that hold for all roots of one crawl.
#[derive(Default)]
pub struct Policy {
    pub full: bool,
    /// The user confirms that most of a root may be gone.
    pub allow_removal: bool,
    /// The version of each format's reader.
    pub readers: std::collections::HashMap<String, u32>,
    /// That of the formats not listed, and of recognition itself.
    pub other_readers: u32,
}

impl Policy {
    pub(super) fn reader(&self, format: &str) -> u32 {
        self.readers.get(format).copied().unwrap_or(self.other_readers)
    }

    fn wants_again(&self, record: &Record, scope: &Scope) -> bool {
        let is_summed = || record.models() > 0 || record.stamp.is_some_and(|it| may_go_with_model(&record.path, it));
        self.full
            || record.retry
            || (!record.checksummed && scope.has_checksums(&record.path) && is_summed())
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
    /// The bytes that have been checksummed, and all that are to be.
    pub checksummed_bytes: (u64, u64),
    pub(super) mounts_changed: bool,
    pub(super) jobs: Vec<Job>,
}

impl Plan {
    pub fn new(crawl_id: i64, ledger: Ledger, listing: Listing, scope: &Scope, policy: Policy) -> Result<Self> {
        let Ledger { records, mounts: old_mounts, departed } = ledger;
        let mut files = Comparison::new(records, listing.seen, scope);
        guards::refuse_empty_roots(&files, scope)?;
        let mounts = guards::keep_lost_mounts(&mut files, scope, &old_mounts, listing.mounts);
        if !policy.allow_removal {
            guards::hold_mass_removals(&mut files, scope);
        }

        let mut stale = files.are_outdated(scope);
        add_dependents(&mut stale, &mut files, scope);
        for (at, record) in files.records.iter().enumerate() {
            stale[at] |= files.matches[at].is_some() && policy.wants_again(record, scope);
        }
        add_hidden_companions(&mut stale, &files);

        let (records, replaced, mut jobs) = divide(files, &stale);
        choose_checksums(&mut jobs, records.iter().chain(&replaced), &departed, scope);
        let sizes = jobs.iter().filter(|job| job.checksum).filter_map(|job| Some(job.seen.stamp?.size));
        Ok(Self {
            checksummed_bytes: (0, sizes.sum()),
            crawl_id,
            roots: scope.roots.clone(),
            policy,
            files_read: jobs.len(),
            mounts_changed: mounts != old_mounts,
            ledger: Ledger { records, mounts, departed },
            replaced,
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
        let mounts_changed = ledger.mounts.extract_if(.., |mount| forgotten(&mount.folder)).count() > 0;
        Self {
            crawl_id,
            roots: paths,
            policy: Policy::default(),
            ledger,
            replaced,
            files_read: 0,
            checksummed_bytes: (0, 0),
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
            self.checksummed_bytes.0 += record.stamp.filter(|_| record.checksummed).map_or(0, |stamp| stamp.size);
            sign(record);
            record.link_target = record.stamp.is_none().then(|| link_target(&record.path)).flatten();
            record.links.iter_mut().flat_map(|links| &mut links.inner).for_each(sign);
        }
        let count = records.len();
        self.ledger.records.append(&mut records);
        Ok(count)
    }
}

/// A model is read again when a file that it opened, missed or listed has changed.
fn add_dependents(stale: &mut [bool], files: &mut Comparison, scope: &Scope) {
    if files.records.iter().all(|record| record.links.is_none()) {
        return;
    }
    let mut touched = Touched::default();
    files.new_files().for_each(|seen| touched.add(&seen.path, true));
    for at in (0..stale.len()).filter(|&at| stale[at]) {
        touched.add(&files.records[at].path, files.matches[at].is_none());
    }
    for ((record, found), stale) in files.records.iter_mut().zip(&files.matches).zip(stale) {
        match (&record.links, found) {
            // A model that is itself a root has companions that no listing shows.
            (Some(links), Some(_)) => {
                *stale |= touched.affects(&record.path, &links.watched)
                    || (!links.watched.is_empty() && scope.roots.contains(&record.path));
            }
            _ => touched.defer(record),
        }
    }
}

/// A companion that reads as a model of its own has no rows. It needs them if its owner lets go of it.
fn add_hidden_companions(stale: &mut [bool], files: &Comparison) {
    let owners: HashSet<&str> = (files.records.iter().zip(&*stale))
        .filter(|(record, stale)| **stale && record.links.is_some())
        .map(|(record, _)| record.path.as_str())
        .collect();
    for (at, record) in files.records.iter().enumerate() {
        stale[at] |= files.matches[at].is_some()
            && record.model.as_ref().is_some_and(|model| model.hidden)
            && record.owner.as_deref().is_some_and(|owner| owners.contains(owner));
    }
}

/// The records that stay, those that go, and the files to read.
fn divide(files: Comparison, stale: &[bool]) -> (Vec<Record>, Vec<Record>, Vec<Job>) {
    let mut past: Vec<_> = files.are_new().into_iter().map(|is_new| is_new.then_some((false, false))).collect();
    let (mut kept, mut replaced) = (Vec::with_capacity(files.seen.len()), Vec::new());
    for ((record, found), &stale) in files.records.into_iter().zip(files.matches).zip(stale) {
        if let (Some(at), true) = (found, stale) {
            past[at] = Some((record.artifact().is_some(), keeps_checksum(&record, &files.seen[at])));
        }
        if stale { replaced.push(record) } else { kept.push(record) }
    }
    let job = |(seen, past): (Seen, Option<_>)| past.map(|(was_model, checksum)| Job { seen, was_model, checksum });
    let mut jobs: Vec<_> = files.seen.into_iter().zip(past).filter_map(job).collect();
    jobs.sort_unstable_by(|a, b| a.seen.path.cmp(&b.seen.path));
    (kept, replaced, jobs)
}

/// A checksum lasts while the content does, and only a new one proves that. Without one, a `chmod` would also make a
/// file sound that had failed it.
fn keeps_checksum(record: &Record, seen: &Seen) -> bool {
    let is_faulty = |record: &Record| record.artifact().map_or(record.unread, |model| model.status != Status::Ok);
    let same_size = record.stamp.map(|stamp| stamp.size) == seen.stamp.map(|stamp| stamp.size);
    record.checksummed && (same_size || record.with_inner().any(is_faulty))
}

/// Where a root asks for them, and for what looks like a checksummed file under a new name.
fn choose_checksums<'a>(
    jobs: &mut [Job],
    records: impl Iterator<Item = &'a Record>,
    departed: &[Version],
    scope: &Scope,
) {
    jobs.iter_mut().for_each(|job| job.checksum |= scope.has_checksums(&job.seen.path));
    if jobs.iter().any(|job| !job.checksum) {
        let departed = departed.iter().filter(|model| model.checksummed).map(|model| model.stored_in);
        let known = records.filter(|record| record.checksummed).map(Record::identity);
        let checksummed: HashSet<_> = known.chain(departed).collect();
        jobs.iter_mut().for_each(|job| job.checksum |= checksummed.contains(&job.seen.identity()));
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

#[cfg(test)]
mod tests {
    use super::super::ledger::{Links, Mount};
    use super::super::testing::{file, ledger_of, plan, scope};
    use super::*;

    /// The paths to read, and those whose records go.
    fn outline(ledger: Ledger, scope: &Scope, seen: Vec<Seen>) -> (String, String) {
        let plan = plan(2, ledger, scope, seen).unwrap();
        let read: Vec<_> = plan.jobs.iter().map(|job| job.seen.path.as_str()).collect();
        let replaced: Vec<_> = plan.replaced.iter().map(|record| record.path.as_str()).collect();
        (read.join(" "), replaced.join(" "))
    }

    fn many(folder: &str, count: i64) -> Vec<Seen> {
        (0..count).map(|number| file(&format!("{folder}/{number}.pt"), number)).collect()
    }

    #[test]
    fn only_new_and_changed_files_are_read() {
        let ledger = ledger_of(vec![file("/m/edited", 1), file("/m/gone", 2), file("/m/kept", 3)]);
        let seen = vec![file("/m/edited", 4), file("/m/kept", 3), file("/m/new", 5), file("/m/new", 5)];
        assert_eq!(
            outline(ledger, &scope(&["/m"], &[]), seen),
            ("/m/edited /m/new".into(), "/m/edited /m/gone".into())
        );
    }

    #[test]
    fn excluded_records_go_and_those_of_other_roots_stay() {
        let ledger = ledger_of(vec![file("/m/a/kept", 1), file("/m/a/tmp", 2), file("/m/b/tmp", 3)]);
        let (read, replaced) = outline(ledger, &scope(&["/m/a"], &["/tmp$"]), vec![file("/m/a/kept", 1)]);
        assert_eq!((&*read, &*replaced), ("", "/m/a/tmp"));
    }

    #[test]
    fn a_model_is_read_again_when_a_file_that_it_watches_arrives() {
        let mut ledger = ledger_of(vec![file("/m/a", 1)]);
        ledger.records[0].links = Some(Links { watched: vec!["*.data".into()], ..Links::default() }.into());
        let seen = vec![file("/m/a", 1), file("/m/b.data", 2)];
        assert_eq!(outline(ledger, &scope(&["/m"], &[]), seen).0, "/m/a /m/b.data");
    }

    #[test]
    fn an_empty_root_is_refused() {
        assert!(plan(2, ledger_of(many("/m", 1)), &scope(&["/m"], &[]), Vec::new()).is_err());
    }

    #[test]
    fn a_lost_mount_above_a_root_removes_nothing() {
        for root in ["/m", "/m/team"] {
            let mut ledger = ledger_of(many("/m/team", 2));
            ledger.mounts.push(Mount { folder: "/m".into(), point: "/no/such/mount".into() });
            let outline = outline(ledger, &scope(&[root], &[]), vec![file("/m/team/stray", 9)]);
            assert_eq!(outline, (format!("{root} /m/team/stray"), String::new()));
        }
    }

    #[test]
    fn most_of_a_large_root_is_not_removed_unless_it_moved() {
        let replaced = |known, seen| plan(2, ledger_of(known), &scope(&["/m"], &[]), seen).unwrap().replaced.len();
        assert_eq!(replaced(many("/m", 41), many("/m", 20)), 0);
        assert_eq!(replaced(many("/m", 40), many("/m", 20)), 20);
        assert_eq!(replaced(many("/m", 20), many("/m", 1)), 19);
        assert_eq!(replaced(many("/m/old", 40), many("/m/new", 40)), 40);
    }

    #[test]
    fn a_checksum_is_taken_again_of_what_may_be_the_same_content() {
        let mut ledger = ledger_of(vec![file("/m/a", 1), file("/m/b", 2)]);
        ledger.records.iter_mut().for_each(|record| record.checksummed = true);
        let seen = vec![file("/m/a", 3), file("/m/moved", 2), file("/m/new", 4)];
        let jobs = plan(2, ledger, &scope(&["/m"], &[]), seen).unwrap().jobs;
        assert_eq!(jobs.iter().map(|job| job.checksum).collect::<Vec<_>>(), [true, true, false]);
    }
}
