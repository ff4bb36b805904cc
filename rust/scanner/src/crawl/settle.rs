//! The end of a crawl: which files are companions, which rows are retired, and what changed.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use serde::Serialize;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::columns::{Change, CrawlRows, Tables};
use super::ledger::{Indexed, Ledger, Record, Role};
use super::plan::{CRAWL_SHIFT, Plan};
use super::snapshots::Snapshots;
use super::{below, split};
use crate::rows::model::Status;
use crate::text::Text;

/// A file of these formats stays an artifact when a model claims it.
const ALSO_ARTIFACTS: [&str; 2] = ["executorch_ptd", "paddle_checkpoint"];

pub struct Settled {
    /// None if nothing changed.
    pub ledger: Option<Ledger>,
    pub tables: Tables,
    pub counts: Counts,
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
}

pub(super) fn settle(plan: Plan) -> Settled {
    let Plan { crawl_id, roots, mut ledger, mut replaced, files_read, mounts_changed, .. } = plan;
    let counts = Counts { files_read, ..Counts::default() };
    let mut settler = Settler { crawl_id, next_row: crawl_id << CRAWL_SHIFT, rows: None, counts, retired_rows: 0 };
    let changed = files_read > 0 || !replaced.is_empty();
    if changed {
        keep_contents_of_unreadable_archives(&mut ledger.records, &mut replaced);
        settler.settle(&mut ledger.records, &replaced);
    }
    let Settler { mut counts, rows, retired_rows, .. } = settler;
    let mut live_rows = 0;
    for record in &ledger.records {
        live_rows += record.with_inner().map(|record| 1 + usize::from(record.artifact().is_some())).sum::<usize>();
        if roots.iter().any(|root| below(&record.path, root).is_some()) {
            record.with_inner().for_each(|record| counts.add(record));
        }
    }
    counts.unchanged = counts.models.saturating_sub(counts.added + counts.modified);
    let tables = rows.map(CrawlRows::finish).unwrap_or_default();
    Settled { ledger: (changed || mounts_changed).then_some(ledger), tables, counts, live_rows, retired_rows }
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

struct Settler {
    crawl_id: i64,
    next_row: i64,
    rows: Option<CrawlRows>,
    counts: Counts,
    retired_rows: usize,
}

impl Settler {
    fn settle(&mut self, records: &mut [Record], replaced: &[Record]) {
        let claims = Claims::of(records);
        let mut before: HashMap<&str, &Record> = HashMap::default();
        for old in replaced.iter().flat_map(Record::with_inner) {
            self.retire(old.row);
            if let Some(model) = old.artifact() {
                self.retire(model.entry);
                before.insert(&old.path, old);
            }
        }
        for record in records {
            self.settle_record(record, &claims, &mut before);
            for inner in record.links.iter_mut().flat_map(|links| &mut links.inner) {
                self.settle_record(inner, &claims, &mut before);
            }
        }
        let mut removed: Vec<_> = before.into_iter().collect();
        removed.sort_unstable_by_key(|(path, _)| *path);
        for (path, old) in removed {
            self.change(path, "removed", None, old.artifact());
        }
    }

    fn settle_record(&mut self, record: &mut Record, claims: &Claims, before: &mut HashMap<&str, &Record>) {
        let is_new = record.row == 0;
        let owner = claims.owners.get(&record.path).map(String::as_str);
        let hide = owner.is_some() && !ALSO_ARTIFACTS.contains(&record.format());
        match record.model.as_deref_mut() {
            Some(model) if hide && !model.hidden => {
                model.hidden = true;
                self.retire(model.entry);
                if !is_new {
                    self.change(&record.path, "removed", None, Some(model));
                }
            }
            Some(model) if model.hidden => record.retry |= !hide,
            Some(model) if is_new => {
                model.companions = claims.companions.get(&record.path).copied().unwrap_or(0);
                match before.remove(record.path.as_str()) {
                    None => self.change(&record.path, "added", record.artifact(), None),
                    Some(old) if is_modified(old, record) => {
                        self.change(&record.path, "modified", record.artifact(), old.artifact())
                    }
                    Some(_) => {}
                }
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

    fn change(&mut self, path: &str, change: &'static str, now: Option<&Indexed>, before: Option<&Indexed>) {
        *match change {
            "added" => &mut self.counts.added,
            "modified" => &mut self.counts.modified,
            _ => &mut self.counts.removed,
        } += 1;
        let (entry, previous_entry) = (now.map(|model| model.entry), before.map(|model| model.entry));
        self.rows.get_or_insert_default().changes.push(&Change {
            crawl_id: self.crawl_id,
            path,
            change,
            entry,
            previous_entry,
        });
    }
}

/// A `chmod`, a newer reader or a first checksum has a model read again, and modifies nothing.
fn is_modified(old: &Record, new: &Record) -> bool {
    let (Some(was), Some(is)) = (old.artifact(), new.artifact()) else { return true };
    let comparable = was.status != Status::Unreadable && is.status != Status::Unreadable;
    let read_alike = (old.reader, old.checksummed) == (new.reader, new.checksummed);
    old.written() != new.written()
        || (comparable && read_alike && (was.facts, was.companions, was.sha256) != (is.facts, is.companions, is.sha256))
        || (comparable && old.reader == new.reader && was.companions != is.companions)
}

struct Claims {
    /// A companion's model. Of several, the first by name.
    owners: HashMap<String, String>,
    /// For each model, a hash of its companions' names, sizes and times.
    companions: HashMap<String, u64>,
}

impl Claims {
    fn of(records: &[Record]) -> Self {
        let all = || records.iter().flat_map(Record::with_inner);
        let mut claimants: HashMap<String, Vec<&str>> = HashMap::default();
        for model in all() {
            for name in model.links.iter().flat_map(|links| &links.claims) {
                claimants.entry([split(&model.path).0, name].concat()).or_default().push(&model.path);
            }
        }
        let owners_of_others: HashSet<&str> = claimants.values().flatten().copied().collect();
        let mut claims = Self { owners: HashMap::default(), companions: HashMap::default() };
        for companion in all().filter(|record| !owners_of_others.contains(record.path.as_str())) {
            let Some(models) = claimants.get(&companion.path) else { continue };
            let (size, modified, content) = companion.written().unwrap_or_default();
            let hash = xxh3_64_with_seed(companion.path.as_bytes(), size.rotate_left(32) ^ (modified ^ content) as u64);
            for &model in models {
                *claims.companions.entry(model.into()).or_default() ^= hash;
            }
            claims.owners.extend(models.iter().min().map(|&owner| (companion.path.clone(), owner.into())));
        }
        claims.adopt_blobs(records);
        claims
    }

    /// A blob of a Hugging Face cache belongs to the model that its name in a snapshot is, or belongs to.
    fn adopt_blobs(&mut self, records: &[Record]) {
        let of_models =
            records.iter().filter(|record| record.model.is_some() || self.owners.contains_key(&record.path));
        let snapshots = Snapshots::new(of_models.map(|record| (record.path.as_str(), record.stamp)));
        for blob in records {
            if let Some(name) = snapshots.name_of(&blob.path, blob.stamp) {
                let owner = self.owners.get(name).map_or(name, String::as_str).to_owned();
                self.owners.insert(blob.path.clone(), owner);
            }
        }
    }
}

impl Counts {
    fn add(&mut self, record: &Record) {
        self.files += 1;
        let Some(model) = record.artifact() else {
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
