//! Byte sources, zips and archives.

use std::collections::HashMap;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyBytes;
use scanner::io::zip::Entry;
use scanner::text::{Text, to_path};
use scanner::{Device, Error};

use crate::errors::{OrRaise, from_python};

#[pyclass(frozen, module = "modelindex._native")]
pub struct Source(pub scanner::Source);

struct Callback(Py<PyAny>);

impl Device for Callback {
    fn fill(&self, buffer: &mut [u8], offset: u64) -> scanner::Result<()> {
        Python::attach(|py| {
            let read = || -> PyResult<PyBackedBytes> { Ok(self.0.bind(py).call1((offset, buffer.len()))?.extract()?) };
            let bytes = read().map_err(|error| from_python(py, error))?;
            if bytes.len() != buffer.len() {
                return Err(Error::changed_while_read());
            }
            buffer.copy_from_slice(&bytes);
            Ok(())
        })
    }
}

#[pymethods]
impl Source {
    #[new]
    fn new(data: &[u8]) -> Self {
        Self(data.to_vec().into())
    }

    #[staticmethod]
    fn open(py: Python, path: &str) -> PyResult<Self> {
        py.detach(|| scanner::Source::open(&to_path(path))).map(Self).or_raise()
    }

    #[staticmethod]
    #[pyo3(signature = (size, read, read_ahead = 8192))]
    fn from_callback(size: u64, read: Py<PyAny>, read_ahead: usize) -> Self {
        Self(scanner::Source::distant(Callback(read), size, read_ahead))
    }

    #[getter]
    fn size(&self) -> u64 {
        self.0.size()
    }

    #[pyo3(signature = (offset = 0, size = None))]
    fn read<'py>(&self, py: Python<'py>, offset: i128, size: Option<i128>) -> PyResult<Bound<'py, PyBytes>> {
        let range = self.slice(offset, size)?.0;
        Ok(PyBytes::new(py, &py.detach(|| range.read_all()).or_raise()?))
    }

    fn read_values<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        PyBytes::new_with(py, self.0.size() as usize, |buffer| py.detach(|| self.0.fill(buffer, 0)).or_raise())
    }

    fn expand(&self, py: Python) -> PyResult<Self> {
        py.detach(|| scanner::io::compressed::expand(&self.0)).map(Self).or_raise()
    }

    /// The numbers come from files, so one that is negative or huge is damage, not an OverflowError.
    #[pyo3(signature = (offset, size = None))]
    fn slice(&self, offset: i128, size: Option<i128>) -> PyResult<Self> {
        let bounded = |number: i128| u64::try_from(number).unwrap_or(u64::MAX);
        size.map_or_else(|| self.0.skip(bounded(offset)), |size| self.0.slice(bounded(offset), bounded(size)))
            .map(Self)
            .or_raise()
    }
}

#[pyclass(frozen, module = "modelindex._native")]
pub struct Zip {
    zip: scanner::io::zip::Zip,
    by_name: HashMap<Text, usize>,
}

impl Zip {
    fn entry(&self, name: &str) -> PyResult<&Entry> {
        let at = self.by_name.get(name).ok_or_else(|| Error::Damaged(format!("the zip has no member {name}")));
        Ok(&self.zip.entries()[*at.or_raise()?])
    }
}

#[pymethods]
impl Zip {
    #[new]
    fn new(py: Python, source: &Source) -> PyResult<Self> {
        let zip = py.detach(|| scanner::io::zip::Zip::new(&source.0)).or_raise()?;
        let by_name = zip.entries().iter().enumerate().map(|(at, entry)| (entry.name.clone(), at)).collect();
        Ok(Self { zip, by_name })
    }

    fn __contains__(&self, name: &str) -> bool {
        self.by_name.contains_key(name)
    }

    fn names(&self) -> Vec<&str> {
        self.zip.entries().iter().map(|entry| entry.name.as_str()).collect()
    }

    fn size(&self, name: &str) -> PyResult<u64> {
        Ok(self.entry(name)?.size)
    }

    fn crc32(&self, name: &str) -> PyResult<u32> {
        Ok(self.entry(name)?.crc32)
    }

    fn open(&self, py: Python, name: &str) -> PyResult<Source> {
        let entry = self.entry(name)?;
        py.detach(|| self.zip.open(entry)).map(Source).map_err(|error| error.within(name)).or_raise()
    }
}

#[pyclass(frozen, module = "modelindex._native")]
pub struct Archive(pub Arc<scanner::io::archive::Archive>);

#[pymethods]
impl Archive {
    #[new]
    fn new(py: Python, source: &Source, kind: &str, depth: usize) -> PyResult<Self> {
        py.detach(|| scanner::io::archive::Archive::new(&source.0, kind, depth)).map(|it| Self(it.into())).or_raise()
    }

    fn check_complete(&self) -> PyResult<()> {
        self.0.fault.clone().map_or(Ok(()), Err).or_raise()
    }

    fn find(&self, name: &str) -> Option<(&str, u64, i64)> {
        let member = self.0.find(name)?;
        Some((&member.name, member.size, member.modified_ns()))
    }

    fn names_in(&self, folder: &str) -> Vec<&str> {
        self.0.names_in(folder)
    }

    fn open(&self, py: Python, name: &str) -> PyResult<Option<Source>> {
        py.detach(|| self.0.find(name).map(|member| self.0.open(member).map(Source)).transpose()).or_raise()
    }

    fn candidates(&self) -> Vec<&str> {
        self.0.candidates().into_iter().map(|member| member.name.as_str()).collect()
    }
}
