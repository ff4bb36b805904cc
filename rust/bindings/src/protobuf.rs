//! A skimmed protobuf as Python objects. `_native.pyi` documents it.

use std::mem::take;
use std::ops::Range;
use std::sync::Arc;

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString, PyTuple};
use scanner::io::skim::{self, Field, Items, Kind, Value};

use crate::errors::OrRaise;
use crate::source::Source;

#[derive(FromPyObject)]
struct Declared {
    number: u64,
    kind: String,
    message: usize,
    default: Py<PyAny>,
    is_repeated: bool,
    is_short: bool,
    is_lazy: bool,
}

impl Declared {
    fn field(&self) -> Field {
        let kind = match self.kind.as_str() {
            "int32" => Kind::Int32,
            "int64" => Kind::Int64,
            "uint64" => Kind::Uint64,
            "bool" => Kind::Bool,
            "fixed32" => Kind::Fixed32,
            "float" => Kind::Float,
            "double" => Kind::Double,
            "string" => Kind::String,
            "bytes" => Kind::Bytes,
            "Span" => Kind::Span,
            _ => Kind::Message(self.message),
        };
        Field { number: self.number, kind, is_repeated: self.is_repeated, is_short: self.is_short }
    }
}

/// Each message's class and fields.
type Messages = Vec<(Py<PyAny>, Vec<Declared>)>;

#[pyclass(frozen, module = "modelindex._native")]
pub struct Protobuf {
    messages: Arc<Messages>,
    fields: Vec<Vec<Field>>,
}

#[pymethods]
impl Protobuf {
    #[new]
    fn new(messages: Messages) -> Self {
        let fields = messages.iter().map(|(_, fields)| fields.iter().map(Declared::field).collect()).collect();
        Self { messages: messages.into(), fields }
    }

    fn read(&self, py: Python, source: &Source, root: usize) -> PyResult<Py<PyAny>> {
        let mut items = py.detach(|| skim::protobuf(&source.0, &self.fields, root)).or_raise()?;
        let mut strings: Vec<_> = items.strings.keys().map(|_| py.None()).collect();
        for (text, number) in take(&mut items.strings) {
            strings[number] = PyString::from_bytes(py, &text)?.into_py_any(py)?;
        }
        let all = 0..items.values.len();
        Arc::new(Skimmed { messages: self.messages.clone(), items, strings }).message(py, root, [all])
    }
}

struct Skimmed {
    messages: Arc<Messages>,
    items: Items,
    strings: Vec<Py<PyAny>>,
}

#[pyclass(frozen, module = "modelindex._native")]
struct LazyField {
    skimmed: Arc<Skimmed>,
    message: usize,
    items: Vec<usize>,
}

#[pymethods]
impl LazyField {
    fn __call__(&self, py: Python) -> PyResult<Py<PyAny>> {
        self.skimmed.field(py, self.message, &self.items)
    }
}

impl Skimmed {
    /// A single message that the file gives in several parts is all of them, merged.
    fn message(
        self: &Arc<Self>,
        py: Python,
        message: usize,
        parts: impl IntoIterator<Item = Range<usize>>,
    ) -> PyResult<Py<PyAny>> {
        let (class, fields) = &self.messages[message];
        let mut items = Vec::with_capacity(16);
        for mut part in parts {
            while !part.is_empty() {
                items.push(part.start);
                part.start = self.content(part.start).end;
            }
        }
        let field_of = |item: &usize| self.items.values[*item].0;
        items.sort_by_key(field_of);
        let mut values: Vec<_> = fields.iter().map(|field| field.default.clone_ref(py)).collect();
        for items in items.chunk_by(|one, other| field_of(one) == field_of(other)) {
            let at = field_of(&items[0]);
            values[at] = if fields[at].is_lazy {
                LazyField { skimmed: self.clone(), message, items: items.to_vec() }.into_py_any(py)?
            } else {
                self.field(py, message, items)?
            };
        }
        class.call1(py, PyTuple::new(py, values)?)
    }

    fn field(self: &Arc<Self>, py: Python, message: usize, items: &[usize]) -> PyResult<Py<PyAny>> {
        let field = &self.messages[message].1[self.items.values[items[0]].0];
        if !field.is_repeated {
            return self.value(py, field, items);
        }
        let mut values = Vec::with_capacity(items.len());
        for item in items.chunks(1) {
            values.push(self.value(py, field, item)?);
        }
        PyTuple::new(py, values)?.into_py_any(py)
    }

    fn value(self: &Arc<Self>, py: Python, field: &Declared, items: &[usize]) -> PyResult<Py<PyAny>> {
        match &self.items.values[items[items.len() - 1]].1 {
            Value::Signed(number) => number.into_py_any(py),
            Value::Unsigned(number) => number.into_py_any(py),
            Value::Bool(flag) => flag.into_py_any(py),
            Value::Float(number) => number.into_py_any(py),
            Value::String(number) => Ok(self.strings[*number].clone_ref(py)),
            Value::Bytes(range) => PyBytes::new(py, &self.items.bytes[range.clone()]).into_py_any(py),
            Value::Message(_) => self.message(py, field.message, items.iter().map(|&item| self.content(item))),
        }
    }

    fn content(&self, item: usize) -> Range<usize> {
        item + 1..if let Value::Message(end) = self.items.values[item].1 { end } else { item + 1 }
    }
}
