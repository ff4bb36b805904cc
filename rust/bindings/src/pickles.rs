//! A pickle's values as Python objects: plain containers, and the stand-ins of `modelindex.stubs`.

use std::collections::{HashMap, VecDeque};
use std::mem::{Discriminant, discriminant};

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyKeyError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyFrozenSet, PyInt, PyList, PySet, PyTuple};
use scanner::limits::PICKLE_DEPTH;
use scanner::pickle::{Encoding, Known, Object, Pickle, Value, numpy, tensor};
use scanner::reader::guarded;
use scanner::streams::{self, Stream, Streams};
use scanner::text::escape;

use crate::errors::{DamagedError, OrRaise, RefusedError};
use crate::source::Source;

/// Longer strings and bytes stay in the file, as a `Payload`.
const LONGEST_READ: u64 = 1 << 20;
/// Values may share a long string, and a key is hashed item by item, so neither is bounded by the file's size.
const MOST_BYTES_READ: u64 = 1 << 30;
const MOST_KEY_ITEMS: usize = 50_000_000;

#[pyclass(frozen, module = "modelindex._native")]
pub struct Pickles(Streams);

#[pymethods]
impl Pickles {
    #[new]
    fn new(py: Python, source: &Source) -> PyResult<Self> {
        py.detach(|| guarded(|| Streams::open(&source.0))).map(Self).or_raise()
    }

    #[staticmethod]
    fn check(py: Python, source: &Source, name: &str) -> PyResult<Option<Self>> {
        Ok(py.detach(|| guarded(|| streams::check(&source.0, name))).or_raise()?.map(Self))
    }

    #[getter]
    fn names(&self) -> Vec<String> {
        self.0.names.clone()
    }

    #[getter]
    fn main(&self) -> Option<String> {
        self.0.main.clone()
    }

    fn members(&self) -> Vec<String> {
        self.0.members()
    }

    #[pyo3(signature = (name, *, verbatim = false))]
    fn load<'py>(&self, py: Python<'py>, name: &str, verbatim: bool) -> Converted<'py> {
        self.convert(py, name, verbatim, None)
    }

    fn outline<'py>(&self, py: Python<'py>, name: &str, depth: usize, cut: Bound<'py, PyAny>) -> Converted<'py> {
        self.convert(py, name, true, Some((depth, cut)))
    }
}

impl Pickles {
    fn convert<'py>(
        &self,
        py: Python<'py>,
        name: &str,
        verbatim: bool,
        limit: Option<(usize, Bound<'py, PyAny>)>,
    ) -> Converted<'py> {
        let stream = py
            .detach(|| guarded(|| self.0.read(name)))
            .or_raise()?
            .ok_or_else(|| PyKeyError::new_err(name.to_owned()))?;
        let (stubs, pickle) = (py.import("modelindex.stubs")?, &stream.pickle);
        let root = pickle.root().or_raise()?;
        let outline =
            limit.map(|(depth, cut)| Outline { open: opened(pickle, root, depth), cut, cuts: HashMap::new() });
        let mut converter = Converter {
            py,
            stubs,
            stream: &stream,
            pickle,
            verbatim,
            outline,
            made: HashMap::new(),
            depth: 0,
            bytes_read: 0,
            key_items: 0,
        };
        converter.convert(root)
    }
}

type Converted<'py> = PyResult<Bound<'py, PyAny>>;
type Identity = (Discriminant<Value>, usize);

/// What is converted of a pickle that is shown to some depth.
struct Outline<'py> {
    open: HashMap<Identity, usize>,
    /// Makes the stand-in for any other container, from an empty one of its kind and its length.
    cut: Bound<'py, PyAny>,
    /// By kind and length, or by class: a million records share a few.
    cuts: HashMap<Identity, Bound<'py, PyAny>>,
}

struct Converter<'py, 'a> {
    py: Python<'py>,
    stubs: Bound<'py, PyModule>,
    stream: &'a Stream,
    pickle: &'a Pickle,
    /// Keep the calls that only make a dict, a set or a list, as the file has them.
    verbatim: bool,
    outline: Option<Outline<'py>>,
    made: HashMap<Identity, Bound<'py, PyAny>>,
    depth: usize,
    bytes_read: u64,
    key_items: usize,
}

impl<'py> Converter<'py, '_> {
    fn convert(&mut self, value: Value) -> Converted<'py> {
        let py = self.py;
        match value {
            Value::None => return Ok(py.None().into_bound(py)),
            Value::False | Value::True => return (value == Value::True).into_bound_py_any(py),
            Value::Int(number) => return number.into_bound_py_any(py),
            Value::Float(bits) => return f64::from_bits(bits).into_bound_py_any(py),
            _ => {}
        }
        if let Some(cut) = self.cut(value)? {
            return Ok(cut);
        }
        self.whole(value)
    }

    /// The value itself is never cut.
    fn whole(&mut self, value: Value) -> Converted<'py> {
        if let Some(made) = identity(value).and_then(|identity| self.made.get(&identity)) {
            return Ok(made.clone());
        }
        if self.depth == PICKLE_DEPTH {
            return Err(RefusedError::new_err(format!("the pickle's values are nested more than {PICKLE_DEPTH} deep")));
        }
        self.depth += 1;
        let made = self.make(value)?;
        self.depth -= 1;
        Ok(self.remember(value, made))
    }

    /// An empty container is shown as it is, and so are tensors and other objects that stand for one value.
    fn cut(&mut self, value: Value) -> PyResult<Option<Bound<'py, PyAny>>> {
        let (py, pickle) = (self.py, self.pickle);
        let Some(outline) = &mut self.outline else { return Ok(None) };
        let class = pickle.object(value).map(|object| object.callable);
        let length = match (class, pickle.object(value)) {
            (Some(Value::Global(_)), Some(object)) if is_plain_call(pickle, value, object) => {
                pickle.items(object.args).len()
                    + object.items.len()
                    + object.entries.len()
                    + usize::from(object.state != Value::None)
            }
            (None, _) => pickle.items(value).len() + pickle.entries(value).len() / 2,
            _ => 0,
        };
        if length == 0 || identity(value).is_some_and(|identity| outline.open.contains_key(&identity)) {
            return Ok(None);
        }
        let key = class.and_then(identity).unwrap_or((discriminant(&value), length));
        if let Some(cut) = outline.cuts.get(&key) {
            return Ok(Some(cut.clone()));
        }
        let empty = match (value, class.and_then(|class| pickle.global(class))) {
            (_, Some(class)) => {
                let class = self.stubs.call_method1("Global", (class.module(), class.name()))?;
                self.stubs.call_method1("Object", (class,))?
            }
            (Value::Tuple(_), _) => PyTuple::empty(py).into_any(),
            (Value::List(_), _) => PyList::empty(py).into_any(),
            (Value::Set(_), _) => PySet::empty(py)?.into_any(),
            (Value::FrozenSet(_), _) => PyFrozenSet::empty(py)?.into_any(),
            _ => PyDict::new(py).into_any(),
        };
        let cut = outline.cut.call1((empty, length))?;
        outline.cuts.insert(key, cut.clone());
        Ok(Some(cut))
    }

    /// A container is remembered before it is filled, so that a cycle leads back to it.
    fn remember<T>(&mut self, value: Value, made: Bound<'py, T>) -> Bound<'py, T> {
        self.made.extend(identity(value).map(|identity| (identity, made.as_any().clone())));
        made
    }

    fn make(&mut self, value: Value) -> Converted<'py> {
        let (py, pickle) = (self.py, self.pickle);
        match value {
            Value::BigInt(span) => {
                let signed = PyDict::new(py);
                signed.set_item("signed", true)?;
                py.get_type::<PyInt>().call_method("from_bytes", (pickle.raw(span), "little"), Some(&signed))
            }
            Value::Text(span) => self.text(pickle.raw(span)),
            Value::Bytes(span) => Ok(PyBytes::new(py, pickle.raw(span)).into_any()),
            Value::Payload(index) => self.content(value, pickle.payload(index).encoding != Encoding::Bytes),
            Value::Tuple(_) => Ok(PyTuple::new(py, self.all(pickle.items(value))?)?.into_any()),
            Value::FrozenSet(_) => Ok(PyFrozenSet::new(py, self.keys(pickle.items(value))?)?.into_any()),
            Value::Set(_) => self.set(value, pickle.items(value)),
            Value::List(_) => {
                let list = self.remember(value, PyList::empty(py));
                self.append(&list, pickle.items(value))?;
                Ok(list.into_any())
            }
            Value::Dict(_) => {
                let dict = self.remember(value, PyDict::new(py));
                self.assign(&dict, pickle.entries(value))?;
                Ok(dict.into_any())
            }
            _ => match (pickle.global(value), pickle.persistent_id(value), pickle.object(value)) {
                (Some(global), ..) => self.stubs.call_method1("Global", (global.module(), global.name())),
                (_, Some(id), _) => {
                    let id = self.convert(id)?;
                    self.stubs.call_method1("PersistentId", (id,))
                }
                (.., Some(object)) => self.object(value, object),
                _ => self.convert(value),
            },
        }
    }

    fn object(&mut self, value: Value, object: &Object) -> Converted<'py> {
        let (py, pickle) = (self.py, self.pickle);
        if let Some(tensor) = pickle.tensor(value) {
            return self.tensor(tensor);
        } else if let Some(array) = pickle.array(value).or_else(|| pickle.scalar(value))
            && array.dtype.item_size.is_some()
        {
            return self.array(&array);
        }
        match (pickle.known(object.callable), pickle.items(object.args)) {
            (Known::Encode, &[Value::Text(_) | Value::Payload(_), codec]) if pickle.text(codec) == b"latin1" => {
                self.content(value, false)
            }
            _ if self.verbatim => self.stub(value, object),
            (Known::Wrapper, &[inner, ..]) | (Known::Tuple, &[inner @ Value::Tuple(_)]) => self.convert(inner),
            (Known::Set, &[items]) => self.set(value, pickle.items(items)),
            (Known::OrderedDict, args) => {
                let dict = self.remember(value, PyDict::new(py));
                for &pair in args.first().map_or(&[][..], |&pairs| pickle.items(pairs)) {
                    self.assign(&dict, pickle.items(pair))?;
                }
                self.assign(&dict, &object.entries)?;
                Ok(dict.into_any())
            }
            _ => self.stub(value, object),
        }
    }

    fn stub(&mut self, value: Value, object: &Object) -> Converted<'py> {
        let stub = self.stubs.call_method0("Object")?;
        let stub = self.remember(value, stub);
        stub.setattr("callable", self.convert(object.callable)?)?;
        let args = match object.args {
            Value::Tuple(_) => self.whole(object.args)?,
            other => PyTuple::new(self.py, [self.convert(other)?])?.into_any(),
        };
        stub.setattr("args", args)?;
        self.assign(stub.getattr("kwargs")?.cast()?, self.pickle.entries(object.kwargs))?;
        stub.setattr("state", self.convert(object.state)?)?;
        self.append(stub.getattr("items")?.cast()?, &object.items)?;
        self.assign(stub.getattr("entries")?.cast()?, &object.entries)?;
        Ok(stub)
    }

    fn tensor(&self, tensor: tensor::Tensor) -> Converted<'py> {
        let (storage, data) = tensor.storage.and_then(|storage| self.stream.storage(storage)).unzip();
        let storage = storage.as_ref();
        let fields = (
            "tensor",
            tensor.dtype.as_deref().or(storage.map(|storage| storage.dtype)),
            PyTuple::new(self.py, &tensor.shape)?,
            PyTuple::new(self.py, &tensor.strides)?,
            tensor.offset.saturating_add(storage.map_or(0, |storage| storage.view_offset)),
            storage.map(|storage| storage.key.as_str()),
            storage.map(|storage| storage.device.as_str()),
            self.stream.big_endian,
            data.flatten().filter(|_| tensor.indices.is_empty()).map(Source),
        );
        self.stubs.call_method1("Array", fields)
    }

    fn array(&self, array: &numpy::Array) -> Converted<'py> {
        let (shape, strides) = (PyTuple::new(self.py, &array.shape)?, PyTuple::new(self.py, array.strides())?);
        let (none, data) = (None::<&str>, self.pickle.content(array.data).map(Source));
        self.stubs.call_method1(
            "Array",
            ("ndarray", array.dtype.name.as_str(), shape, strides, 0, none, none, array.dtype.big_endian, data),
        )
    }

    /// UTF-8 as it is; Python 2's other strings with their bytes escaped.
    fn text(&self, bytes: &[u8]) -> Converted<'py> {
        str::from_utf8(bytes).map_or_else(|_| escape(bytes), Into::into).into_bound_py_any(self.py)
    }

    fn content(&mut self, value: Value, is_text: bool) -> Converted<'py> {
        let content =
            self.pickle.content(value).ok_or_else(|| DamagedError::new_err("the pickle holds a malformed string"))?;
        if content.size() > LONGEST_READ || self.bytes_read > MOST_BYTES_READ {
            return self.stubs.call_method1("Payload", (Source(content),));
        }
        self.bytes_read += content.size();
        let bytes = content.read_all().or_raise()?;
        if is_text { self.text(&bytes) } else { Ok(PyBytes::new(self.py, &bytes).into_any()) }
    }

    fn set(&mut self, value: Value, items: &[Value]) -> Converted<'py> {
        let set = self.remember(value, PySet::empty(self.py)?);
        self.keys(items)?.into_iter().try_for_each(|item| set.add(item))?;
        Ok(set.into_any())
    }

    fn all(&mut self, values: &[Value]) -> PyResult<Vec<Bound<'py, PyAny>>> {
        values.iter().map(|&value| self.convert(value)).collect()
    }

    fn append(&mut self, list: &Bound<'py, PyList>, items: &[Value]) -> PyResult<()> {
        items.iter().try_for_each(|&item| list.append(self.convert(item)?))
    }

    fn assign(&mut self, dict: &Bound<'py, PyDict>, entries: &[Value]) -> PyResult<()> {
        entries.chunks_exact(2).try_for_each(|entry| dict.set_item(self.key(entry[0])?, self.convert(entry[1])?))
    }

    fn keys(&mut self, values: &[Value]) -> PyResult<Vec<Bound<'py, PyAny>>> {
        values.iter().map(|&value| self.key(value)).collect()
    }

    fn key(&mut self, value: Value) -> Converted<'py> {
        let key = self.convert(value)?;
        let mut unvisited = vec![(key.clone(), 0)];
        while let Some((part, depth)) = unvisited.pop() {
            self.key_items += 1;
            if self.key_items > MOST_KEY_ITEMS || depth > PICKLE_DEPTH {
                return Err(RefusedError::new_err("the pickle's keys are too large to compare"));
            }
            unvisited.extend(part.cast::<PyTuple>().into_iter().flatten().map(|item| (item, depth + 1)));
        }
        key.hash().map_err(|_| DamagedError::new_err("the pickle uses a list, dict or set as a key"))?;
        Ok(key)
    }
}

fn is_plain_call(pickle: &Pickle, value: Value, object: &Object) -> bool {
    pickle.known(object.callable) != Known::Encode
        && pickle.tensor(value).is_none()
        && pickle.array(value).or_else(|| pickle.scalar(value)).is_none()
}

/// The containers whose contents may show within `depth` levels, each with the levels that remain below it.
/// Keys and the items of sets are whole, since they are compared.
fn opened(pickle: &Pickle, root: Value, depth: usize) -> HashMap<Identity, usize> {
    const WHOLE: usize = usize::MAX;
    let (mut open, mut queue) = (HashMap::new(), VecDeque::from([(root, depth)]));
    while let Some((value, levels)) = queue.pop_front() {
        let Some(identity) = identity(value) else { continue };
        if open.get(&identity).is_some_and(|&known| known >= levels) {
            continue;
        }
        open.insert(identity, levels);
        let below = if levels == WHOLE { WHOLE } else { levels.saturating_sub(1) };
        let mut reach = |value: Value, levels: usize| {
            if levels > 0 && !matches!(value, Value::Text(_) | Value::Bytes(_)) && self::identity(value).is_some() {
                queue.push_back((value, levels));
            }
        };
        let is_set = matches!(value, Value::Set(_) | Value::FrozenSet(_));
        pickle.items(value).iter().for_each(|&item| reach(item, if is_set { WHOLE } else { below }));
        let object = pickle.object(value);
        let kwargs = object.map_or(&[][..], |object| pickle.entries(object.kwargs));
        for entry in pickle.entries(value).chunks_exact(2).chain(kwargs.chunks_exact(2)) {
            reach(entry[0], WHOLE);
            reach(entry[1], below);
        }
        pickle.persistent_id(value).into_iter().for_each(|id| reach(id, below));
        if let Some(object) = object {
            reach(object.args, levels);
            object.items.iter().chain([&object.callable, &object.state]).for_each(|&part| reach(part, below));
        }
    }
    open
}

/// What tells a value from its equals, for those that can be shared.
fn identity(value: Value) -> Option<Identity> {
    let index = match value {
        Value::Tuple(span) | Value::FrozenSet(span) | Value::Text(span) | Value::Bytes(span) | Value::BigInt(span) => {
            Some(span.start()).filter(|_| span.length() > 0)?
        }
        Value::List(index) | Value::Dict(index) | Value::Set(index) | Value::Object(index) => index,
        Value::Payload(index) | Value::Global(index) | Value::Persistent(index) => index,
        Value::None | Value::False | Value::True | Value::Int(_) | Value::Float(_) => return None,
    };
    Some((discriminant(&value), index))
}
