//! The steps of a crawl, each with the interpreter lock released.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use pyo3::prelude::*;
use scanner::crawl::{self, Ledger, Policy, Scope, Stamp, Walk};

use crate::errors::{OrRaise, UsageError, WarehouseError, internal, to_msgpack};
use crate::parquet::{Batches, batches};

#[pyclass(module = "modelindex._native")]
pub struct Listing {
    scope: Scope,
    listing: crawl::Listing,
}

/// The expressions to exclude, and whether to follow links, to take checksums and to enter clutter.
type Options = (Vec<String>, Option<bool>, bool, bool);

#[pymethods]
impl Listing {
    #[new]
    fn new(roots: Vec<String>, options: HashMap<String, Options>) -> PyResult<Self> {
        let mut scope = Scope::default();
        scope.roots = roots;
        for (root, (exclude, follow_links, checksum, enter_all)) in options {
            let set = scope.set_options(root, &exclude, follow_links, checksum, enter_all);
            set.map_err(|error| UsageError::new_err(format!("--exclude: {error}")))?;
        }
        Ok(Self { scope, listing: crawl::Listing::default() })
    }

    #[pyo3(signature = (roots, *, avoid, threads))]
    fn walk(&mut self, py: Python, roots: Vec<String>, avoid: &str, threads: usize) -> PyResult<bool> {
        let stop = AtomicBool::new(false);
        let walk = Walk { roots: &roots, scope: &self.scope, avoid, stop: &stop };
        let found = py.detach(|| interruptibly(&stop, || walk.run(threads)))?;
        self.listing.seen.extend(found.seen);
        self.listing.mounts.extend(found.mounts);
        Ok(found.is_slow)
    }

    fn add_objects(&mut self, root: String, objects: Vec<(String, u64, i64, String)>) {
        for (url, size, modified, etag) in objects {
            let stamp = Stamp::of_object(&url, size, modified, &etag);
            self.listing.seen.extend(self.scope.see_object(&root, url, stamp));
        }
    }

    #[staticmethod]
    fn is_in_clutter(path: &str) -> bool {
        Scope::is_in_clutter(path)
    }
}

/// Work in another thread, and keep this one free to notice Ctrl-C.
fn interruptibly<T: Send>(stop: &AtomicBool, work: impl FnOnce() -> T + Send) -> PyResult<T> {
    let (sender, receiver) = channel();
    std::thread::scope(|scope| {
        scope.spawn(move || sender.send(work()).is_ok());
        loop {
            match receiver.recv_timeout(Duration::from_millis(100)) {
                Err(RecvTimeoutError::Timeout) => {
                    Python::attach(|py| py.check_signals()).inspect_err(|_| stop.store(true, Ordering::Relaxed))?;
                }
                result => return result.map_err(internal),
            }
        }
    })
}

#[pyclass(module = "modelindex._native")]
pub struct Plan(Option<crawl::Plan>);

impl Plan {
    fn open(&mut self) -> PyResult<&mut crawl::Plan> {
        self.0.as_mut().ok_or_else(|| internal("the plan is finished"))
    }
}

fn decode(ledger: Option<&[u8]>) -> PyResult<Ledger> {
    let decoded = ledger.map_or_else(|| Ok(Ledger::default()), Ledger::decode);
    decoded.map_err(|error| {
        WarehouseError::new_err(format!(
            "the warehouse's ledger is damaged ({error}): restore the folder from a copy, or crawl into a new one"
        ))
    })
}

#[pymethods]
impl Plan {
    #[new]
    #[pyo3(signature = (crawl_id, ledger, listing, *, full, allow_removal, readers))]
    fn new(
        py: Python,
        crawl_id: i64,
        ledger: Option<&[u8]>,
        listing: &mut Listing,
        full: bool,
        allow_removal: bool,
        mut readers: HashMap<String, u32>,
    ) -> PyResult<Self> {
        py.detach(|| {
            let seen = std::mem::take(&mut listing.listing);
            let policy = Policy { full, allow_removal, other_readers: readers.remove("").unwrap_or(0), readers };
            Ok(Self(Some(crawl::Plan::new(crawl_id, decode(ledger)?, seen, &listing.scope, policy).or_raise()?)))
        })
    }

    #[staticmethod]
    fn forget(crawl_id: i64, ledger: Option<&[u8]>, paths: Vec<String>) -> PyResult<Self> {
        Ok(Self(Some(crawl::Plan::forget(crawl_id, decode(ledger)?, paths))))
    }

    #[getter]
    fn files_to_read(&mut self) -> PyResult<usize> {
        Ok(self.open()?.files_to_read())
    }

    #[getter]
    fn checksummed_bytes(&mut self) -> PyResult<(u64, u64)> {
        Ok(self.open()?.checksummed_bytes)
    }

    fn take_shards(&mut self, files_per_shard: usize) -> PyResult<Vec<Vec<u8>>> {
        Ok(self.open()?.take_shards(files_per_shard))
    }

    fn record(&mut self, py: Python, records: &[u8]) -> PyResult<usize> {
        let plan = self.open()?;
        py.detach(|| plan.record(records)).or_raise()
    }

    #[allow(clippy::type_complexity)] // a Python tuple
    fn finish(&mut self, py: Python) -> PyResult<(Batches, Option<Vec<u8>>, Vec<u8>, usize, usize, Vec<(i64, i64)>)> {
        let plan = self.0.take().ok_or_else(|| internal("the plan is finished"))?;
        py.detach(|| {
            let settled = plan.finish();
            let ledger = settled.ledger.as_ref().map(Ledger::encode);
            Ok((
                batches(settled.tables),
                ledger,
                to_msgpack(&settled.counts)?,
                settled.live_rows,
                settled.retired_rows,
                settled.carried,
            ))
        })
    }
}
