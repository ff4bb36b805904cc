//! The ledger of a warehouse that has lost files.

use pyo3::prelude::*;
use scanner::crawl::Ledger;

use crate::errors::{OrRaise, from_msgpack};

#[pyfunction]
pub fn rebuild_ledger(rows: &[u8]) -> PyResult<Vec<u8>> {
    Ok(Ledger::rebuild(from_msgpack(rows)?).encode())
}

#[pyfunction]
pub fn distrust_ledger(ledger: &[u8], crawls: Vec<(i64, i64)>) -> PyResult<(Vec<u8>, Vec<String>, Vec<i64>)> {
    let mut ledger = Ledger::decode(ledger).or_raise()?;
    let paths = ledger.distrust(&crawls.into_iter().map(|(first, last)| first..=last).collect::<Vec<_>>());
    Ok((ledger.encode(), paths, ledger.ids()))
}
