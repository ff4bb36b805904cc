//! A shard's rows, from any thread. They leave in batches, so that a large archive takes no more memory than a folder.

use std::mem::take;
use std::sync::Mutex;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use super::columns::{CrawlRows, ModelRows, Tables};
use super::ledger::Stamp;
use super::plan::{CRAWL_SHIFT, SHARD_SHIFT};
use crate::Model;
use crate::io::source::lock;

/// Tensors are most of the rows. So few are still in the processor's cache when they are encoded.
const TENSORS_IN_A_BATCH: usize = 1 << 13;
const MODELS_IN_A_BATCH: usize = 1 << 11;
/// Ids that no archive may take: for the shard's other files, and the members that are being read.
const SPARE_IDS: i64 = 1 << 14;

#[derive(Default)]
struct Batch {
    rows: ModelRows,
    models: usize,
    tensors: usize,
}

pub(super) struct Rows<'a> {
    last_entry: AtomicI64,
    /// Those that no thread is adding to. Each has kilobytes of builders, and leaves for every model.
    idle: Mutex<Vec<Box<Batch>>>,
    write: &'a (dyn Fn(Tables) + Sync),
}

impl<'a> Rows<'a> {
    pub fn new(first_id: i64, write: &'a (dyn Fn(Tables) + Sync)) -> Self {
        Self { last_entry: first_id.into(), idle: Mutex::default(), write }
    }

    /// Gives the id of the model's rows.
    pub fn add(&self, path: &str, stamp: Option<Stamp>, model: &Model) -> i64 {
        let idle = lock(&self.idle).pop();
        let mut batch = idle.unwrap_or_default();
        let entry = self.last_entry.fetch_add(1, Relaxed) + 1;
        batch.rows.push(entry, path, stamp, model);
        (batch.models, batch.tensors) = (batch.models + 1, batch.tensors + model.tensors.len());
        if batch.models == MODELS_IN_A_BATCH {
            (self.write)(take(&mut *batch).rows.finish());
        } else if batch.tensors >= TENSORS_IN_A_BATCH {
            (self.write)(vec![("tensors", take(&mut batch.rows.tensors).finish())]);
            batch.tensors = 0;
        }
        lock(&self.idle).push(batch);
        entry
    }

    /// Take back models whose rows may have been written.
    pub fn retire(&self, entries: &[i64]) {
        if !entries.is_empty() {
            let mut rows = CrawlRows::default();
            entries.iter().for_each(|&entry| rows.retired.push(&(entry, entry >> CRAWL_SHIFT)));
            (self.write)(rows.finish());
        }
    }

    pub fn is_nearly_full(&self) -> bool {
        self.last_entry.load(Relaxed) % (1 << SHARD_SHIFT) > (1 << SHARD_SHIFT) - SPARE_IDS
    }

    pub fn finish(&self) {
        lock(&self.idle).drain(..).for_each(|batch| (self.write)(batch.rows.finish()));
    }
}
