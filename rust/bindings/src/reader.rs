//! The scanner's reader, with a Python object as its host.

use std::sync::OnceLock;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use scanner::reader::{Cache, Content, Directory, Facts, File};
use scanner::text::Text;
use scanner::{Error, Model, crawl};

use crate::errors::{FileError, OrRaise, from_msgpack, from_python, to_msgpack};
use crate::parquet::batches;
use crate::source::{Archive, Source};

struct Host<'a> {
    host: Py<PyAny>,
    reader: Option<&'a crawl::Reader>,
    cache: &'a Cache,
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

    fn folder(&self, path: &str) -> scanner::Result<Option<Box<dyn Directory + '_>>> {
        let folder: Option<Py<PyAny>> = self.call(|host| match host.is_none() {
            true => Ok(None),
            false => Ok(host.call_method1("folder", (path,))?.extract()?),
        })?;
        Ok(folder.map(|folder| Box::new(Folder { host: self, folder }) as _))
    }

    fn cache(&self) -> &Cache {
        self.cache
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

/// Python's `Folder`.
struct Folder<'a> {
    host: &'a Host<'a>,
    folder: Py<PyAny>,
}

impl Folder<'_> {
    fn call<T>(&self, call: impl FnOnce(&Bound<PyAny>) -> PyResult<T>) -> scanner::Result<T> {
        self.host.call(|host| call(self.folder.bind(host.py())))
    }
}

impl Directory for Folder<'_> {
    fn open(&self, name: &str) -> scanner::Result<Option<scanner::Source>> {
        self.call(|folder| {
            let found = folder.call_method1("open", (name,))?;
            Ok(found.cast::<Source>().ok().map(|source| source.get().0.clone()))
        })
    }

    fn names(&self) -> scanner::Result<Vec<Text>> {
        let names: Vec<String> = self.call(|folder| folder.call_method0("names")?.extract())?;
        Ok(names.into_iter().map(Into::into).collect())
    }

    fn check_requests(&self, error_kind: Option<&str>) -> scanner::Result<()> {
        self.call(|folder| folder.call_method1("check_requests", (error_kind,)).map(drop))
    }
}

/// An encoded model, the kind of archive that the file is, and the model's companions.
type Outcome = (Option<Vec<u8>>, Option<&'static str>, Vec<String>);

#[pyfunction]
pub fn read(
    py: Python,
    source: &Source,
    path: &str,
    archive: Option<&Archive>,
    checksum: bool,
    host: Py<PyAny>,
) -> PyResult<Outcome> {
    let file = File { source: source.0.clone(), path, archive: archive.map(|archive| &archive.0) };
    let cache = Cache::default();
    let host = Host { host, reader: None, cache: &cache, fatal: OnceLock::new() };
    let content = py.detach(|| file.read(checksum, &host));
    Ok(match host.finish(content)? {
        Content::Facts(facts) => (
            facts.model.as_ref().map(to_msgpack).transpose()?,
            None,
            facts.claims.into_iter().map(Into::into).collect(),
        ),
        Content::Archive(kind) => (None, Some(kind), Vec::new()),
    })
}

#[pyfunction]
pub fn memory_budget() -> u64 {
    scanner::memory::budget()
}

#[pyclass(frozen, module = "modelindex._native")]
pub struct Reader(crawl::Reader, Cache);

#[pymethods]
impl Reader {
    #[new]
    #[pyo3(signature = (jobs, is_slow = false))]
    fn new(jobs: usize, is_slow: bool) -> Self {
        Self(crawl::Reader::new(jobs, is_slow), Cache::default())
    }

    fn index(&self, py: Python, order: &[u8], host: Py<PyAny>, write: Py<PyAny>) -> PyResult<Vec<u8>> {
        let host = Host { host, reader: Some(&self.0), cache: &self.1, fatal: OnceLock::new() };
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
