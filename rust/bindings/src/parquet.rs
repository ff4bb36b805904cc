//! Arrow batches, and the Parquet files that they are written to. Loading pyarrow would take longer than a small crawl.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::Mutex;

use arrow_array::cast::AsArray;
use arrow_array::ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi, to_ffi};
use arrow_array::{Array, RecordBatch, StructArray};
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter};
use parquet::basic::{Compression, Encoding, Type};
use parquet::errors::ParquetError;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use pyo3::exceptions::PyOSError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use scanner::crawl::Tables;

use crate::errors::internal;

/// DuckDB reads one at a time, so fewer rows would slow it. They are held in memory once they are encoded.
const ROW_GROUP: usize = 61_440;
/// Queries skip row groups by these: for one model, and for the few tensors that are empty or not finite.
const FILTERED: [&str; 5] = ["entry", "size_bytes", "nan_count", "inf_count", "zero_tail_bytes"];
/// Hashes, which neither compress nor count up.
const RANDOM: &str = "fingerprint";

type Capsules<'py> = (Bound<'py, PyCapsule>, Bound<'py, PyCapsule>);

#[pyclass(frozen, module = "modelindex._native")]
pub struct Batch(RecordBatch);

#[pymethods]
impl Batch {
    #[new]
    fn new(rows: Bound<PyAny>) -> PyResult<Self> {
        if let Ok(batch) = rows.cast::<Self>() {
            return Ok(Self(batch.get().0.clone()));
        }
        let (schema, array): Capsules = rows.call_method0("__arrow_c_array__")?.extract()?;
        let schema = schema.pointer_checked(Some(c"arrow_schema"))?.cast::<FFI_ArrowSchema>();
        let array = array.pointer_checked(Some(c"arrow_array"))?.cast::<FFI_ArrowArray>();
        // SAFETY: Arrow's PyCapsule interface defines what capsules of these names hold, and both outlive the call.
        let data = unsafe { from_ffi(FFI_ArrowArray::from_raw(array.as_ptr()), schema.as_ref()) };
        Ok(Self(StructArray::from(data.map_err(internal)?).into()))
    }

    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_array__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<PyAny>>,
    ) -> PyResult<Capsules<'py>> {
        drop(requested_schema);
        let (array, schema) = to_ffi(&StructArray::from(self.0.clone()).into_data()).map_err(internal)?;
        Ok((
            PyCapsule::new_with_value(py, schema, c"arrow_schema")?,
            PyCapsule::new_with_value(py, array, c"arrow_array")?,
        ))
    }

    fn __len__(&self) -> usize {
        self.0.num_rows()
    }

    #[getter]
    fn columns(&self) -> Vec<&str> {
        self.0.schema_ref().fields().iter().map(|field| field.name().as_str()).collect()
    }
}

pub type Batches = HashMap<&'static str, Batch>;

pub fn batches(tables: Tables) -> Batches {
    tables.into_iter().map(|(name, rows)| (name, Batch(rows))).collect()
}

#[pyclass(module = "modelindex._native")]
pub struct ParquetWriter(Mutex<ArrowWriter<File>>);

#[pymethods]
impl ParquetWriter {
    #[new]
    fn new(path: PathBuf, like: &Batch) -> PyResult<Self> {
        let schema = like.0.schema();
        let mut properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_dictionary_enabled(false)
            .set_statistics_enabled(EnabledStatistics::None)
            .set_max_row_group_row_count(Some(ROW_GROUP))
            .set_offset_index_disabled(true)
            .set_write_batch_size(8192);
        for name in FILTERED {
            properties = properties.set_column_statistics_enabled(name.into(), EnabledStatistics::Chunk);
        }
        for column in ArrowSchemaConverter::new().convert(&schema).map_err(raise)?.columns() {
            let (path, array) = (column.path().clone(), like.0.column_by_name(column.name()));
            if array.is_some_and(|array| array.as_any_dictionary_opt().is_some()) {
                properties = properties.set_column_dictionary_enabled(path, true);
            } else if column.name() == RANDOM {
                properties = properties.set_column_compression(path, Compression::UNCOMPRESSED);
            } else if column.physical_type() == Type::INT64 {
                properties = properties.set_column_encoding(path, Encoding::DELTA_BINARY_PACKED);
            }
        }
        let options = ArrowWriterOptions::new().with_properties(properties.build()).with_skip_arrow_metadata(true);
        let file = File::create(path).map_err(|error| raise(error.into()))?;
        Ok(Self(ArrowWriter::try_new_with_options(file, schema, options).map_err(raise)?.into()))
    }

    fn write(&mut self, py: Python, batches: Vec<Py<Batch>>) -> PyResult<()> {
        let writer = self.0.get_mut().map_err(internal)?;
        py.detach(|| batches.iter().try_for_each(|batch| writer.write(&batch.get().0))).map_err(raise)
    }

    fn close(&mut self) -> PyResult<()> {
        self.0.get_mut().map_err(internal)?.finish().map(drop).map_err(raise)
    }
}

/// A full disk keeps its errno.
fn raise(error: ParquetError) -> PyErr {
    let cause = std::error::Error::source(&error).and_then(|cause| cause.downcast_ref::<io::Error>());
    match cause.and_then(io::Error::raw_os_error) {
        Some(errno) => PyOSError::new_err((errno, error.to_string())),
        None => PyOSError::new_err(error.to_string()),
    }
}
