//! A listing beside the ledger: which files are new, changed or gone.

use foldhash::{HashMap, HashSet};

use super::ledger::{Record, Role};
use super::snapshots::Snapshots;
use super::walk::{Obstacle, Seen, link_target};
use super::{Scope, ancestors, below, is_local};
use crate::hub;

const NAMED_BLOB: &str = "a blob of a Hugging Face cache, which is read under its name in a snapshot";

pub(super) struct Comparison {
    pub records: Vec<Record>,
    pub seen: Vec<Seen>,
    /// For each record, its place in `seen`.
    pub matches: Vec<Option<usize>>,
    /// Places that were not entered, so that nothing is known of what lies below them.
    gaps: HashSet<String>,
}

impl Comparison {
    pub fn new(records: Vec<Record>, mut seen: Vec<Seen>, scope: &Scope) -> Self {
        pass_over_hub_files(&mut seen);
        let matches = match_up(&records, &mut seen);
        let is_gap = |seen: &&Seen| match seen.obstacle.as_deref() {
            Some(Obstacle::Skipped(_) | Obstacle::Passed(_)) => scope.options(&seen.path).follow_links != Some(false),
            obstacle => obstacle.is_some(),
        };
        let gaps = seen.iter().filter(is_gap).map(|seen| seen.path.clone()).collect();
        Self { records, seen, matches, gaps }
    }

    /// Report a folder as unread, and keep the records that are missing from it.
    pub fn block(&mut self, folder: &str, note: &str) {
        if self.gaps.insert(folder.into()) {
            let obstacle = Some(Obstacle::Unlisted(note.into()).into());
            self.seen.push(Seen { path: folder.into(), stamp: None, obstacle });
            self.matches = match_up(&self.records, &mut self.seen);
        }
    }

    /// For each of `seen`, whether the ledger lacks it.
    pub fn are_new(&self) -> Vec<bool> {
        let mut are_new = vec![true; self.seen.len()];
        self.matches.iter().flatten().for_each(|&at| are_new[at] = false);
        are_new
    }

    pub fn new_files(&self) -> impl Iterator<Item = &Seen> {
        self.seen.iter().zip(self.are_new()).filter_map(|(seen, is_new)| is_new.then_some(seen))
    }

    pub fn gone_below(&self, folder: &str, scope: &Scope) -> impl Iterator<Item = &Record> {
        let missing = self.records.iter().zip(&self.matches).filter(|(_, found)| found.is_none());
        missing
            .map(|(record, _)| record)
            .filter(move |record| below(&record.path, folder).is_some() && self.is_gone(record, scope))
    }

    /// For each record, whether its file has changed, is gone or is now excluded.
    pub fn are_outdated(&self, scope: &Scope) -> Vec<bool> {
        let is_outdated = |(record, found): (&Record, &Option<usize>)| match found {
            Some(at) => !is_current(record, &self.seen[*at]),
            None => self.is_gone(record, scope) || scope.excludes(&record.path),
        };
        self.records.iter().zip(&self.matches).map(is_outdated).collect()
    }

    /// Of a record that the listing lacks.
    fn is_gone(&self, record: &Record, scope: &Scope) -> bool {
        scope.covers(&record.path)
            && (self.gaps.is_empty() || !ancestors(&record.path).any(|above| self.gaps.contains(above)))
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

/// Roots may overlap, so what was seen twice is dropped first.
fn match_up(records: &[Record], seen: &mut Vec<Seen>) -> Vec<Option<usize>> {
    let places: HashMap<&str, usize> = seen.iter().enumerate().map(|(at, seen)| (seen.path.as_str(), at)).collect();
    if places.len() == seen.len() {
        return records.iter().map(|record| places.get(record.path.as_str()).copied()).collect();
    }
    seen.sort_unstable_by(|a, b| a.path.cmp(&b.path));
    seen.dedup_by(|a, b| a.path == b.path);
    match_up(records, seen)
}

fn is_current(record: &Record, seen: &Seen) -> bool {
    match (&record.stamp, &seen.stamp, seen.obstacle.as_deref()) {
        (Some(old), Some(new), None) => {
            old.is_same_version(new)
                // An archived object stays skipped: asking again would cost a request for each, every night.
                && (record.role != Role::Skipped || !is_local(&record.path))
                && record.note.as_deref() != Some(NAMED_BLOB)
        }
        (old, new, Some(obstacle)) => {
            old == new
                && record.note.as_deref() == Some(obstacle.note())
                && (new.is_some() || record.link_target == link_target(&seen.path))
        }
        _ => false,
    }
}
