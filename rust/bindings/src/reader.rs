//! The scanner's reader, with a Python object as its host.

use std::sync::OnceLock;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use scanner::reader::{Content, Facts, File};
use scanner::{Error, Model, crawl};

use crate::crawl::batches;
use crate::errors::{FileError, OrRaise, from_msgpack, from_python, to_msgpack};
use crate::source::{Archive, Source};

struct Host<'a> {
    host: Py<PyAny>,
    reader: Option<&'a crawl::Reader>,
    /// An exception that is about no file, such as a full disk or Ctrl-C. It ends the call.
    fatal: OnceLock<PyErr>,
}

impl Host<'_> {
    fn call<T>(&self, call: impl FnOnce(&Bound<PyAny>) -> PyResult<T>) -> scanner::Result<T> {
        Python::attach(|py| {
            call(self.host.bind(py)).map_err(|error| match error.is_instance_of::<FileError>(py) {
                true => from_python(py, error),
                false => self.abort(error),
            })
        })
    }

    fn abort(&self, error: PyErr) -> Error {
        self.fatal.get_or_init(|| error);
        self.reader.inspect(|reader| reader.stop());
        scanner::io::stopped()
    }

    fn finish<T>(self, result: scanner::Result<T>) -> PyResult<T> {
        self.fatal.into_inner().map_or_else(|| result.or_raise(), Err)
    }
}

impl scanner::reader::Host for Host<'_> {
    fn open(&self, path: &str) -> scanner::Result<scanner::Source> {
        self.call(|host| Ok(host.call_method1("open", (path,))?.cast::<Source>()?.get().0.clone()))
    }

    fn decode(&self, file: &File, nominated: &Model) -> scanner::Result<Facts> {
        self.call(|host| {
            let given =
                (Source(file.source.clone()), file.path, file.archive.cloned().map(Archive), to_msgpack(nominated)?);
            let facts: PyBackedBytes = host.call_method1("decode", given)?.extract()?;
            host.py().detach(|| from_msgpack(&facts))
        })
    }
}

#[pyfunction]
pub fn read(
    py: Python,
    source: &Source,
    path: &str,
    archive: Option<&Archive>,
    checksum: bool,
    host: Py<PyAny>,
) -> PyResult<(Option<Vec<u8>>, Option<&'static str>)> {
    let file = File { source: source.0.clone(), path, archive: archive.map(|archive| &archive.0) };
    let host = Host { host, reader: None, fatal: OnceLock::new() };
    let content = py.detach(|| file.read(checksum, &host));
    Ok(match host.finish(content)? {
        Content::Facts(facts) => (facts.model.as_ref().map(to_msgpack).transpose()?, None),
        Content::Archive(kind) => (None, Some(kind)),
    })
}

#[pyfunction]
pub fn memory_budget() -> u64 {
    scanner::memory::budget()
}

#[pyclass(frozen, module = "modelindex._native")]
pub struct Reader(crawl::Reader);

#[pymethods]
impl Reader {
    #[new]
    fn new(jobs: usize) -> Self {
        Self(crawl::Reader::new(jobs))
    }

    fn index(&self, py: Python, order: &[u8], host: Py<PyAny>, write: Py<PyAny>) -> PyResult<Vec<u8>> {
        let host = Host { host, reader: Some(&self.0), fatal: OnceLock::new() };
        let write = |tables| {
            if let Err(error) = Python::attach(|py| write.call1(py, (batches(tables),)).map(drop)) {
                host.abort(error);
            }
        };
        let records = py.detach(|| self.0.index(order, &host, &write));
        host.finish(records)
    }

    #[staticmethod]
    fn objects(py: Python, order: &[u8]) -> PyResult<Vec<(String, u64)>> {
        py.detach(|| crawl::Reader::objects(order)).or_raise()
    }

    fn stop(&self) {
        self.0.stop();
    }
}
