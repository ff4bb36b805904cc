//! The ledger of a warehouse that has lost files.

use std::ops::RangeInclusive;

use foldhash::HashMap;
use serde::Deserialize;

use super::ledger::{Indexed, Ledger, Record, Role, Stamp};
use super::plan::CRAWL_SHIFT;
use super::split;
use crate::error::Status;
use crate::text::Text;

/// A live row of `files`, joined with its row of `artifacts`. An id is 0 where there is no such row.
#[derive(Deserialize)]
pub struct LiveRow {
    path: String,
    row: i64,
    size: Option<u64>,
    modified_ns: Option<i64>,
    role: Role,
    owner: Option<Box<str>>,
    unread: bool,
    entry: i64,
    format: Option<Text>,
    status: Option<Status>,
    checksummed: bool,
}

impl Ledger {
    /// The tables have no ctimes, so each file is read again by the next crawl that covers it.
    pub fn rebuild(rows: Vec<LiveRow>) -> Self {
        let mut records: Vec<_> = rows.into_iter().map(record).collect();
        let places: HashMap<_, _> = records.iter().enumerate().map(|(at, record)| (record.path.clone(), at)).collect();
        for at in 0..records.len() {
            let Some(&owner) = records[at].owner.as_deref().and_then(|owner| places.get(owner)) else { continue };
            let name = records[at].path.strip_prefix(split(&records[owner].path).0).map(Text::from);
            records[owner].links.get_or_insert_default().claims.extend(name);
        }
        for at in 0..records.len() {
            let path = &records[at].path;
            if let Some(&archive) = path.match_indices("!/").find_map(|(end, _)| places.get(&path[..end])) {
                let member = std::mem::take(&mut records[at]);
                records[archive].checksummed |= member.checksummed;
                records[archive].links.get_or_insert_default().inner.push(member);
            }
        }
        records.retain(|record| !record.path.is_empty());
        Self { records, ..Self::default() }
    }

    /// Have the files read again of which these crawls wrote a row, and give their paths.
    pub fn distrust(&mut self, crawls: &[RangeInclusive<i64>]) -> Vec<String> {
        let is_lost = |id: i64| crawls.iter().any(|crawls| crawls.contains(&(id >> CRAWL_SHIFT)));
        let suspects = self.records.iter_mut().filter(|record| ids(record).any(is_lost));
        let mark = |record: &mut Record| {
            record.retry = true;
            record.path.clone()
        };
        suspects.map(mark).collect()
    }

    /// Of all live rows of `files` and `artifacts`.
    pub fn ids(&self) -> Vec<i64> {
        self.records.iter().flat_map(ids).collect()
    }
}

fn ids(record: &Record) -> impl Iterator<Item = i64> {
    record.with_inner().flat_map(|record| [Some(record.row), record.artifact().map(|model| model.entry)]).flatten()
}

fn record(row: LiveRow) -> Record {
    let LiveRow { path, row, size, modified_ns, role, owner, unread, entry, format, status, checksummed } = row;
    let stamp = size.zip(modified_ns).map(|(size, modified)| Stamp { size, modified, ..Stamp::default() });
    let model = status.map(|status| Box::new(Indexed { entry, format, status, ..Indexed::default() }));
    Record { path, row, stamp, role, owner, unread, model, checksummed, retry: true, ..Record::default() }
}
