//! What concerns the whole process.

use std::sync::Arc;

use pyo3::prelude::*;

#[pyfunction]
pub fn cpu_count() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

#[pyfunction]
pub fn exit_on_abort(code: i32) -> PyResult<()> {
    signal_hook::flag::register_conditional_shutdown(signal_hook::consts::SIGABRT, code, Arc::new(true.into()))?;
    Ok(())
}
