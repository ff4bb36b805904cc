//! What concerns the whole process.

use std::sync::{Arc, OnceLock};

use pyo3::prelude::*;

#[pyfunction]
pub fn cpu_count() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

// SAFETY: these are the signatures in C, and both functions may be called at any time.
unsafe extern "C" {
    safe fn atexit(function: extern "C" fn()) -> i32;
    safe fn Py_IsInitialized() -> i32;
}

static FAILED: OnceLock<i32> = OnceLock::new();

/// Python finalizes before it exits, so this exit is a library's: OpenBLAS calls `exit(1)` when memory runs out.
extern "C" fn on_exit() {
    if let Some(&code) = FAILED.get().filter(|_| Py_IsInitialized() != 0) {
        signal_hook::low_level::exit(code);
    }
}

#[pyfunction]
pub fn exit_on_abort(code: i32) -> PyResult<()> {
    signal_hook::flag::register_conditional_shutdown(signal_hook::consts::SIGABRT, code, Arc::new(true.into()))?;
    if FAILED.set(code).is_ok() {
        atexit(on_exit);
    }
    Ok(())
}
