//! The end of a crawl: which files are companions, which rows are retired, and what changed.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use foldhash::{HashMap, HashSet};
use serde::Serialize;

use super::claims::Claims;
use super::columns::{Change, CrawlRows, Tables};
use super::ledger::{Identity, Indexed, Ledger, Record, Role, Version};
use super::moves::pair;
use super::plan::{CRAWL_SHIFT, Plan};
use super::{below, clutter};
use crate::rows::model::Status;
use crate::text::Text;

/// A file of these formats stays an artifact when a model claims it.
const ALSO_ARTIFACTS: [&str; 2] = ["executorch_ptd", "paddle_checkpoint"];
/// How long may pass between the crawl that misses a model and the one that finds it elsewhere, in either order.
const LONGEST_MOVE: Duration = Duration::from_secs(14 * 24 * 3600);

pub struct Settled {
    /// None if nothing changed.
    pub ledger: Option<Ledger>,
    pub tables: Tables,
    pub counts: Counts,
    /// The old and the new entry of each model whose content is as it was.
    pub carried: Vec<(i64, i64)>,
    /// Rows of `files` and `artifacts`, in the whole warehouse.
    pub live_rows: usize,
    pub retired_rows: usize,
}

/// Of what lies under the crawl's roots. The names are those of the table `crawls`.
#[derive(Default, Serialize)]
pub struct Counts {
    files: usize,
    files_read: usize,
    models: usize,
    added: usize,
    modified: usize,
    moved: usize,
    unchanged: usize,
    removed: usize,
    ok: usize,
    damaged: usize,
    unreadable: usize,
    refused: usize,
    companions: usize,
    archives: usize,
    other_files: usize,
    skipped: usize,
    formats: BTreeMap<Text, usize>,
    left_out: BTreeMap<Text, usize>,
}

impl Plan {
    pub fn finish(self) -> Settled {
        let Plan { crawl_id, roots, mut ledger, mut replaced, files_read, mounts_changed, .. } = self;
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as i64;
        let mut settler = Settler { crawl_id, now, next_row: crawl_id << CRAWL_SHIFT, ..Settler::default() };
        let changed = files_read > 0 || !replaced.is_empty();
        if changed {
            keep_contents_of_unreadable_archives(&mut ledger.records, &mut replaced);
            settler.settle(&mut ledger, &replaced, &roots);
        }
        let Settler { mut counts, rows, retired_rows, carried, .. } = settler;
        let mut live_rows = 0;
        for record in &ledger.records {
            live_rows += record.with_inner().count() + record.models();
            if roots.iter().any(|root| below(&record.path, root).is_some()) {
                record.with_inner().for_each(|record| counts.add(record));
            }
        }
        counts.files_read = files_read;
        counts.unchanged = counts.models.saturating_sub(counts.added + counts.modified + counts.moved);
        let (ledger, tables) = ((changed || mounts_changed).then_some(ledger), rows.map(CrawlRows::finish));
        Settled { ledger, tables: tables.unwrap_or_default(), counts, carried, live_rows, retired_rows }
    }
}

/// An archive that cannot be read today removes nothing.
fn keep_contents_of_unreadable_archives(records: &mut [Record], replaced: &mut [Record]) {
    let mut archives: HashMap<_, _> =
        (replaced.iter_mut()).filter(|old| !old.inner().is_empty()).map(|old| (old.path.clone(), old)).collect();
    for record in records.iter_mut().filter(|record| record.row == 0 && record.retry && record.inner().is_empty()) {
        if let Some(old) = archives.get_mut(&record.path) {
            record.links = old.links.take();
        }
    }
}

#[derive(Default)]
struct Settler {
    crawl_id: i64,
    now: i64,
    next_row: i64,
    rows: Option<CrawlRows>,
    counts: Counts,
    retired_rows: usize,
    carried: Vec<(i64, i64)>,
    /// The models of the replaced records, until their path turns up again.
    before: HashMap<String, Version>,
    /// Contents that a path has lost, and those that one has gained.
    overwritten: Vec<Version>,
    arrivals: Vec<Version>,
}

impl Settler {
    fn settle(&mut self, ledger: &mut Ledger, replaced: &[Record], roots: &[String]) {
        let claims = Claims::of(&mut ledger.records);
        replaced.iter().flat_map(Record::with_inner).for_each(|old| self.retire(old.row));
        for old in replaced.iter().flat_map(Version::all_of) {
            self.retire(old.model.entry);
            self.before.insert(old.path.clone(), old);
        }
        for record in &mut ledger.records {
            let stored_in = record.identity();
            self.settle_record(record, stored_in, &claims, &mut ledger.departed);
            for inner in record.links.iter_mut().flat_map(|links| &mut links.inner) {
                self.settle_record(inner, stored_in, &claims, &mut ledger.departed);
            }
        }
        let earliest = self.now - LONGEST_MOVE.as_micros() as i64;
        ledger.departed.retain(|old| old.since > earliest);
        let removed = self.settle_arrivals(&mut ledger.departed);
        self.settle_removals(removed, ledger, earliest, roots);
    }

    /// Each new content is traced to where it came from. Gives the models that are gone and were not found again.
    fn settle_arrivals(&mut self, departed: &mut Vec<Version>) -> Vec<Version> {
        let mut old: Vec<_> = std::mem::take(&mut self.before).into_values().collect();
        let mut arrivals = std::mem::take(&mut self.arrivals);
        old.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        arrivals.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        let (missing, earlier) = (old.len(), old.len() + self.overwritten.len());
        old.extend(self.overwritten.drain(..).chain(departed.drain(..)));
        let mut is_found = vec![false; old.len()];
        for (new, origin) in arrivals.iter().zip(pair(&old, &arrivals, |_, _| true)) {
            let has_new_path = new.since == self.now;
            if let Some(at) = origin {
                self.carried.push((old[at].model.entry, new.model.entry));
                // One that was moved onto another model is removed, and the other modified.
                is_found[at] = has_new_path || at >= missing;
            }
            match origin.map(|at| &old[at]).filter(|old| old.path != new.path) {
                _ if !has_new_path => {}
                Some(old) => self.change(&new.path, "moved", Some(&new.model), Some(old)),
                None => self.change(&new.path, "added", Some(&new.model), None),
            }
        }
        let mut removed = Vec::new();
        for (at, version) in old.into_iter().enumerate().filter(|(at, _)| !is_found[*at]) {
            if at < missing {
                removed.push(version);
            } else if at >= earlier {
                departed.push(version);
            }
        }
        removed
    }

    /// A crawl may have seen the new place first: a move between roots, or a copy whose original goes later.
    fn settle_removals(&mut self, removed: Vec<Version>, ledger: &mut Ledger, earliest: i64, roots: &[String]) {
        let sizes: HashSet<_> = removed.iter().filter_map(|old| Some(old.identity?.0)).collect();
        let recent: Vec<_> = (ledger.records.iter().flat_map(Record::with_inner))
            .filter(|record| (earliest..self.now).contains(&record.since))
            .filter(|record| record.stamp.is_some_and(|stamp| sizes.contains(&stamp.size)))
            .filter_map(|record| Version::of(record, None))
            .collect();
        let mut is_found = vec![false; removed.len()];
        for (new, origin) in recent.iter().zip(pair(&removed, &recent, |old, new| old.since < new.since)) {
            let Some(at) = origin else { continue };
            is_found[at] = true;
            self.carried.push((removed[at].model.entry, new.model.entry));
            self.counts.moved += usize::from(roots.iter().any(|root| below(&new.path, root).is_some()));
            self.write_change(&new.path, "moved", Some(&new.model), Some(&removed[at]));
        }
        for (old, is_found) in removed.into_iter().zip(is_found) {
            self.change(&old.path, "removed", None, Some(&old));
            ledger.departed.extend((!is_found).then_some(Version { since: self.now, ..old }));
        }
    }

    /// Hold a model that was just read against the one that had its path.
    fn compare(&mut self, record: &mut Record, stored_in: Option<Identity>, departed: &mut Vec<Version>) {
        let old = self.before.remove(&record.path);
        record.since = old.as_ref().map_or(self.now, |old| old.since);
        let Some(new) = Version::of(record, stored_in) else { return };
        let Some(old) = old else { return self.arrivals.push(new) };
        if old.is_modified(&new) {
            self.change(&new.path, "modified", Some(&new.model), Some(&old));
        }
        if old.has_content_of(&new) {
            self.carried.push((old.model.entry, new.model.entry));
        } else if new.is_readable {
            self.overwritten.push(old);
            self.arrivals.push(new);
        } else if old.is_readable {
            departed.push(Version { since: self.now, ..old });
        }
    }

    fn settle_record(
        &mut self,
        record: &mut Record,
        stored_in: Option<Identity>,
        claims: &Claims,
        departed: &mut Vec<Version>,
    ) {
        let is_new = record.row == 0;
        let owner = claims.owners.get(&record.path).map(String::as_str);
        let hide = owner.is_some() && !ALSO_ARTIFACTS.contains(&record.format());
        match record.model.as_deref_mut() {
            Some(model) if hide && !model.hidden => {
                self.retire(model.entry);
                if !is_new {
                    self.change(&record.path, "removed", None, Version::of(record, None).as_ref());
                }
                record.model.iter_mut().for_each(|model| model.hidden = true);
            }
            Some(model) if model.hidden => record.retry |= !hide,
            Some(model) if is_new => {
                let (names, contents) = claims.companions.get(&record.path).copied().unwrap_or((0, Some(0)));
                model.companions = names;
                record.evidence.get_or_insert_default().companions = contents;
                self.compare(record, stored_in, departed);
            }
            _ => {}
        }
        if is_new || owner != record.owner.as_deref() {
            if !is_new {
                self.retire(record.row);
            }
            self.next_row += 1;
            (record.row, record.owner) = (self.next_row, owner.map(Into::into));
            self.rows.get_or_insert_default().files.push(record);
        }
    }

    fn retire(&mut self, entry: i64) {
        self.retired_rows += 1;
        self.rows.get_or_insert_default().retired.push(&(entry, self.crawl_id));
    }

    fn change(&mut self, path: &str, change: &'static str, now: Option<&Indexed>, before: Option<&Version>) {
        *match change {
            "added" => &mut self.counts.added,
            "modified" => &mut self.counts.modified,
            "moved" => &mut self.counts.moved,
            _ => &mut self.counts.removed,
        } += 1;
        self.write_change(path, change, now, before);
    }

    fn write_change(&mut self, path: &str, change: &'static str, now: Option<&Indexed>, before: Option<&Version>) {
        let (entry, previous_entry) = (now.map(|model| model.entry), before.map(|old| old.model.entry));
        self.rows.get_or_insert_default().changes.push(&Change {
            crawl_id: self.crawl_id,
            path,
            change,
            entry,
            previous_entry,
            moved_from: before.map(|old| old.path.as_str()).filter(|old| *old != path),
        });
    }
}

impl Counts {
    fn add(&mut self, record: &Record) {
        self.files += 1;
        let Some(model) = record.artifact() else {
            if let Some(kind) = record.note.as_deref().and_then(|note| note.strip_suffix(clutter::WAY_IN)) {
                *self.left_out.entry(kind.into()).or_default() += 1;
            }
            *match record.role {
                _ if record.owner.is_some() => &mut self.companions,
                Role::Archive => &mut self.archives,
                Role::Skipped => &mut self.skipped,
                Role::Artifact | Role::Other => &mut self.other_files,
            } += 1;
            return;
        };
        self.models += 1;
        *self.formats.entry(model.format.clone().unwrap_or(Text::const_new("unknown"))).or_default() += 1;
        *match model.status {
            Status::Ok => &mut self.ok,
            Status::Damaged => &mut self.damaged,
            Status::Unreadable => &mut self.unreadable,
            Status::Refused => &mut self.refused,
        } += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::{crawl, file, ledger_of, plan, scope};
    use super::*;

    /// Added, modified, moved, removed, and carried.
    fn outline(Settled { counts, carried, .. }: &Settled) -> [usize; 5] {
        [counts.added, counts.modified, counts.moved, counts.removed, carried.len()]
    }

    #[test]
    fn each_kind_of_change_is_told_apart() {
        let ledger = ledger_of(vec![file("/m/edited", 1), file("/m/gone", 2), file("/m/old", 3)]);
        let seen = vec![file("/m/edited", 4), file("/m/new", 5), file("/m/renamed", 3)];
        assert_eq!(outline(&crawl(2, ledger, "/m", seen)), [1, 1, 1, 1, 1]);
    }

    #[test]
    fn equal_copies_keep_their_own_past() {
        let ledger = ledger_of(vec![file("/m/old/a", 1), file("/m/old/b", 1)]);
        let [a, b] = [0, 1].map(|at| ledger.records[at].artifact().unwrap().entry);
        let carried = crawl(2, ledger, "/m", vec![file("/m/x/b", 1), file("/m/y/a", 1)]).carried;
        assert_eq!(carried.iter().map(|(old, _)| *old).collect::<Vec<_>>(), [b, a]);
    }

    #[test]
    fn a_move_between_roots_is_found_in_either_order() {
        let before = || ledger_of(vec![file("/m/a", 1), file("/m/kept", 2)]);
        let source = |id, ledger| crawl(id, ledger, "/m", vec![file("/m/kept", 2)]);
        let target = |id, ledger| crawl(id, ledger, "/n", vec![file("/n/a", 1)]);
        assert_eq!(outline(&target(3, source(2, before()).ledger.unwrap())), [0, 0, 1, 0, 1]);
        assert_eq!(outline(&source(3, target(2, before()).ledger.unwrap())), [0, 0, 0, 1, 1]);
    }

    #[test]
    fn a_timeout_does_not_end_a_models_past() {
        let mut plan = plan(2, ledger_of(vec![file("/m/a", 1)]), &scope(&["/m"], &[]), vec![file("/m/a", 2)]).unwrap();
        let model = Some(Indexed { status: Status::Refused, facts: 2, ..Indexed::default() }.into());
        let (stamp, _) = (file("/m/a", 1).stamp, plan.take_shards(1));
        plan.ledger.records.push(Record { path: "/m/a".into(), stamp, model, retry: true, ..Record::default() });
        assert_eq!(outline(&crawl(3, plan.finish().ledger.unwrap(), "/m", vec![file("/m/a", 1)])), [0, 1, 0, 0, 1]);
    }

    #[test]
    fn deleting_one_of_two_old_copies_is_no_move() {
        let ledger = ledger_of(vec![file("/m/a", 1), file("/m/b", 1)]);
        assert_eq!(outline(&crawl(2, ledger, "/m", vec![file("/m/b", 1)])), [0, 0, 0, 1, 0]);
    }
}
