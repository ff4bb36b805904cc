//! The private module `modelindex._native`. Its stub file, `_native.pyi`, documents it.

mod crawl;
mod errors;
mod flatbuffer;
mod mend;
mod parquet;
mod pickles;
mod process;
mod protobuf;
mod reader;
mod source;

use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pymodule]
mod _native {
    use std::borrow::Cow;

    use pyo3::prelude::*;
    use scanner::{Found, secrets};

    #[pymodule_export]
    use super::crawl::{Listing, Plan};
    use super::errors::{OrRaise, to_msgpack};
    #[pymodule_export]
    use super::flatbuffer::{Table, root_table};
    #[pymodule_export]
    use super::mend::{distrust_ledger, rebuild_ledger};
    #[pymodule_export]
    use super::parquet::{Batch, ParquetWriter};
    #[pymodule_export]
    use super::pickles::Pickles;
    #[pymodule_export]
    use super::process::{cpu_count, exit_on_abort};
    #[pymodule_export]
    use super::protobuf::Protobuf;
    #[pymodule_export]
    use super::reader::{Reader, memory_budget, read};
    #[pymodule_export]
    use super::source::{Archive, Source, Zip};

    #[pymodule_init]
    fn init(module: &Bound<PyModule>) -> PyResult<()> {
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }

    #[pyfunction]
    fn scan(py: Python, source: &Source, name: &str) -> PyResult<(&'static str, Option<Vec<u8>>)> {
        Ok(match py.detach(|| scanner::reader::guarded(|| scanner::scan(&source.0, name))).or_raise()? {
            Found::Model(model) => ("model", Some(to_msgpack(&model)?)),
            Found::Nominated(model) => ("nominated", Some(to_msgpack(&model)?)),
            Found::Container(kind) => (kind, None),
            Found::Nothing => ("nothing", None),
        })
    }

    #[pyfunction]
    fn crc32(py: Python, bytes: &[u8], so_far: u32) -> u32 {
        let mut hasher = crc32fast::Hasher::new_with_initial(so_far);
        py.detach(|| hasher.update(bytes));
        hasher.finalize()
    }

    #[pyfunction]
    fn tensor_fingerprint(
        dtype: &str,
        shape: Vec<i64>,
        strides: Vec<i64>,
        offset: i64,
        size: u64,
        crc32: u32,
    ) -> Option<u64> {
        scanner::tensor_fingerprint(dtype, &shape, &strides, offset, size, crc32)
    }

    #[pyfunction]
    fn item_size(dtype: &str) -> Option<u64> {
        scanner::rows::dtype::item_size(dtype)
    }

    #[pyfunction]
    fn format_table() -> PyResult<Vec<u8>> {
        to_msgpack(&(scanner::formats::READER_VERSION, scanner::formats::FORMATS))
    }

    #[pyfunction]
    fn has_model_suffix(path: &str) -> bool {
        scanner::has_model_suffix(path)
    }

    #[pyfunction]
    fn hub_origin(path: &str) -> Vec<(&'static str, String)> {
        scanner::hub::origin(path)
    }

    #[pyfunction]
    fn file_id(inode: u64, size: u64, modified_ns: i64) -> String {
        scanner::crawl::Stamp { size, modified: modified_ns, node: inode, ..Default::default() }.file_id().into()
    }

    #[pyfunction]
    fn object_id(url: &str, size: u64, modified_ns: i64) -> String {
        scanner::crawl::Stamp::of_object(url, size, modified_ns, "").file_id().into()
    }

    #[pyfunction]
    fn member_id(archive_id: &str, real_name: &str, size: u64, modified_ns: i64) -> String {
        scanner::crawl::Stamp::of_member(archive_id, real_name, size, modified_ns, 0).file_id().into()
    }

    #[pyfunction]
    fn mask_secrets(text: String) -> String {
        secrets::mask_text(text)
    }

    #[pyfunction]
    fn secret_patterns() -> (secrets::Rules, secrets::Rules, (String, String)) {
        (
            (secrets::name_hint(), secrets::name_rules()),
            (secrets::text_hint(), secrets::text_rules()),
            secrets::entry_patterns(),
        )
    }

    #[pyfunction]
    fn escape(name: &[u8]) -> Cow<'_, str> {
        scanner::text::escape(name)
    }

    #[pyfunction]
    fn unescape(name: &str) -> Vec<u8> {
        scanner::text::unescape(name)
    }
}
