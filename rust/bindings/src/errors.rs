//! Rust's errors as the exceptions of `modelindex.errors`, and the MessagePack that facts cross the border in.

use pyo3::prelude::*;
use scanner::Error;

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
        self.map_err(|error| match error {
            Error::Damaged(cause) => DamagedError::new_err(cause),
            Error::Unreadable(cause) => UnreadableError::new_err(cause),
            Error::Refused(cause) => RefusedError::new_err(cause),
        })
    }
}

/// An exception of a Python callback, on its way through the scanner.
pub fn from_python(py: Python, error: PyErr) -> Error {
    let cause = error.value(py).to_string();
    if error.is_instance_of::<DamagedError>(py) {
        Error::Damaged(cause)
    } else if error.is_instance_of::<RefusedError>(py) {
        Error::Refused(cause)
    } else {
        Error::Unreadable(cause)
    }
}

pub fn to_msgpack(value: &impl serde::Serialize) -> PyResult<Vec<u8>> {
    rmp_serde::to_vec_named(value).map_err(|error| DamagedError::new_err(error.to_string()))
}

pub fn from_msgpack<T: serde::de::DeserializeOwned>(bytes: &[u8]) -> PyResult<T> {
    rmp_serde::from_slice(bytes)
        .map_err(|error| DamagedError::new_err(format!("it holds a value that no table can: {error}")))
}
