//! Rust's errors as the exceptions of `modelindex.errors`, and the MessagePack that facts cross the border in.

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use scanner::Error;
use scanner::rows::model::Status;

pyo3::import_exception!(modelindex.errors, FileError);
pyo3::import_exception!(modelindex.errors, ArchivedError);
pyo3::import_exception!(modelindex.errors, DamagedError);
pyo3::import_exception!(modelindex.errors, UnreadableError);
pyo3::import_exception!(modelindex.errors, RefusedError);
pyo3::import_exception!(modelindex.errors, UsageError);
pyo3::import_exception!(modelindex.errors, WarehouseError);

pub trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T> OrRaise<T> for scanner::Result<T> {
    fn or_raise(self) -> PyResult<T> {
        self.map_err(|error| {
            let raised = match error.status() {
                _ if matches!(error, Error::Archived(_)) => ArchivedError::new_err(error.to_string()),
                Status::Unreadable => UnreadableError::new_err(error.to_string()),
                Status::Refused => RefusedError::new_err(error.to_string()),
                _ => DamagedError::new_err(error.to_string()),
            };
            Python::attach(|py| raised.value(py).setattr("kind", error.kind())).err().unwrap_or(raised)
        })
    }
}

/// An exception of a Python callback, on its way through the scanner.
pub fn from_python(py: Python, error: PyErr) -> Error {
    let cause = error.value(py).to_string();
    match error.value(py).getattr("kind") {
        Ok(kind) if error.is_instance_of::<FileError>(py) => Error::of_kind(&kind.to_string(), cause),
        _ => Error::Unreadable(cause),
    }
}

pub fn internal(error: impl ToString) -> PyErr {
    PyRuntimeError::new_err(error.to_string())
}

pub fn to_msgpack(value: &impl serde::Serialize) -> PyResult<Vec<u8>> {
    rmp_serde::to_vec_named(value).map_err(|error| DamagedError::new_err(error.to_string()))
}

pub fn from_msgpack<T: serde::de::DeserializeOwned>(bytes: &[u8]) -> PyResult<T> {
    rmp_serde::from_slice(bytes)
        .map_err(|error| DamagedError::new_err(format!("it holds a value that no table can: {error}")))
}
