//! A pickle's values, in an arena: sharing and cycles are indexes, and dropping them needs no recursion.

use super::{Global, Known, literal};
use crate::text::{Text, escape};
use crate::{Error, Result, Source};

/// Added to the start of a string that was not copied, because the whole source is in memory.
pub(super) const IN_SOURCE: usize = 1 << 31;

/// Each payload is one 64-bit integer, so that a value travels in two registers. With mixed widths it is copied through
/// memory, which stalls the machine at nearly every opcode.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Value {
    #[default]
    None,
    False,
    True,
    Int(i64),
    /// For `f64::from_bits`.
    Float(u64),
    /// Little-endian, in two's complement.
    BigInt(Span),
    /// Meant to be UTF-8, but Python 2 and TorchScript write other bytes too.
    Text(Span),
    Bytes(Span),
    Payload(usize),
    Tuple(Span),
    List(usize),
    /// Keys and values in turn.
    Dict(usize),
    Set(usize),
    FrozenSet(Span),
    Global(usize),
    Object(usize),
    Persistent(usize),
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Span(u64);

impl Span {
    pub(super) fn new(start: usize, length: usize) -> Self {
        Self((start as u64) << 32 | length as u64)
    }

    pub fn start(self) -> usize {
        (self.0 >> 32) as usize
    }

    pub fn length(self) -> usize {
        self.0 as u32 as usize
    }
}

/// What `callable(*args, **kwargs)` would make, then given `state`, `items` and `entries` (keys and values in turn).
#[derive(Debug, Default)]
pub struct Object {
    pub callable: Value,
    pub args: Value,
    pub kwargs: Value,
    pub state: Value,
    pub items: Vec<Value>,
    pub entries: Vec<Value>,
}

/// A long string or run of bytes that was stepped over.
#[derive(Debug, Clone, Copy)]
pub struct Payload {
    pub offset: u64,
    pub size: u64,
    pub encoding: Encoding,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    Bytes,
    Text,
    /// Protocol 0's form of an 8-bit string.
    Quoted,
    /// Protocol 0's form of text.
    RawUnicode,
}

pub struct Pickle {
    pub protocol: u8,
    /// Up to and including STOP.
    pub size: u64,
    pub opcodes: usize,
    /// Which opcodes occur.
    pub(super) seen: [bool; 256],
    pub(super) source: Source,
    pub(super) root: Result<Value>,
    pub(super) bytes: Vec<u8>,
    pub(super) cells: Vec<Value>,
    pub(super) lists: Vec<Vec<Value>>,
    pub(super) objects: Vec<Object>,
    pub(super) globals: Vec<Global>,
    pub(super) payloads: Vec<Payload>,
    pub(super) persistent_ids: Vec<Value>,
}

impl Pickle {
    /// The value, or why there is none.
    pub fn root(&self) -> Result<Value> {
        self.root.as_ref().copied().map_err(Error::clone)
    }

    /// Each distinct global, in order of appearance.
    pub fn globals(&self) -> &[Global] {
        &self.globals
    }

    pub fn objects(&self) -> &[Object] {
        &self.objects
    }

    pub fn persistent_ids(&self) -> &[Value] {
        &self.persistent_ids
    }

    #[inline(always)]
    pub fn raw(&self, span: Span) -> &[u8] {
        let (bytes, start) = match span.start().checked_sub(IN_SOURCE) {
            Some(start) => (self.source.in_memory().unwrap_or_default(), start),
            None => (&self.bytes[..], span.start()),
        };
        &bytes[start..][..span.length()]
    }

    /// The bytes of a short string; empty for any other value.
    #[inline]
    pub fn text(&self, value: Value) -> &[u8] {
        match value {
            Value::Text(span) => self.raw(span),
            _ => &[],
        }
    }

    /// A short string or a number, as a name.
    #[inline(always)]
    pub fn label(&self, value: Value) -> Option<Text> {
        match value {
            Value::Text(span) => Some(escape(self.raw(span)).as_ref().into()),
            Value::Int(number) => Some(compact_str::ToCompactString::to_compact_string(&number)),
            _ => None,
        }
    }

    /// The items of a tuple, list or set; empty for any other value.
    pub fn items(&self, value: Value) -> &[Value] {
        match value {
            Value::Tuple(span) | Value::FrozenSet(span) => &self.cells[span.start()..][..span.length()],
            Value::List(index) | Value::Set(index) => &self.lists[index],
            _ => &[],
        }
    }

    /// The keys and values, in turn, of a dict or of an object that was filled like one.
    pub fn entries(&self, value: Value) -> &[Value] {
        match value {
            Value::Dict(index) => &self.lists[index],
            Value::Object(index) => &self.objects[index].entries,
            _ => &[],
        }
    }

    /// As in Python, the last of equal keys wins.
    pub fn get(&self, dict: Value, key: &str) -> Option<Value> {
        let is_key =
            |it| matches!(it, Value::Text(span) if span.length() == key.len() && self.raw(span) == key.as_bytes());
        self.entries(dict).chunks_exact(2).rfind(|entry| is_key(entry[0])).map(|entry| entry[1])
    }

    pub fn global(&self, value: Value) -> Option<&Global> {
        let Value::Global(index) = value else { return None };
        Some(&self.globals[index])
    }

    pub fn object(&self, value: Value) -> Option<&Object> {
        let Value::Object(index) = value else { return None };
        Some(&self.objects[index])
    }

    pub fn persistent_id(&self, value: Value) -> Option<Value> {
        let Value::Persistent(index) = value else { return None };
        Some(self.persistent_ids[index])
    }

    pub fn known(&self, callable: Value) -> Known {
        self.global(callable).map_or(Known::Other, |global| global.known)
    }

    /// The arguments of an object, if it is a call of this kind.
    #[inline(always)]
    pub fn call(&self, value: Value, kind: Known) -> Option<&[Value]> {
        self.object(value).filter(|object| self.known(object.callable) == kind).map(|object| self.items(object.args))
    }

    /// Whether such a global is handed on as a value, for other code to call with arguments that no call here shows.
    pub fn passes_as_value(&self, kind: Known) -> bool {
        let members =
            self.objects.iter().flat_map(|object| object.items.iter().chain(&object.entries).chain([&object.state]));
        self.cells.iter().chain(self.lists.iter().flatten()).chain(members).any(|&value| self.known(value) == kind)
    }

    /// The value inside any [`Known::Wrapper`]. An argument is older than its call, so this ends.
    #[inline(always)]
    pub fn unwrapped(&self, mut value: Value) -> Value {
        while let Some(&[inner, ..]) = self.call(value, Known::Wrapper) {
            value = inner;
        }
        value
    }

    /// The class of an object. A legacy file gives it as the persistent id `("module", class, file, source)`.
    pub fn class(&self, object: &Object) -> Option<&Global> {
        let global = |value| match self.persistent_id(value).map(|id| self.items(id)) {
            Some(&[_, class, ..]) => self.global(class),
            _ => self.global(value),
        };
        match global(object.callable)? {
            made_by if made_by.name() == "_reconstructor" => global(*self.items(object.args).first()?),
            class => Some(class),
        }
    }

    pub fn payload(&self, index: usize) -> Payload {
        self.payloads[index]
    }

    /// The content of a string or bytes value of any length. A long one is read when it is first needed.
    pub fn content(&self, value: Value) -> Option<Source> {
        match value {
            Value::Text(span) | Value::Bytes(span) => Some(self.raw(span).to_vec().into()),
            Value::Payload(index) => {
                let Payload { offset, size, encoding } = self.payload(index);
                let stored = self.source.slice(offset, size).ok()?;
                match encoding {
                    Encoding::Bytes | Encoding::Text => Some(stored),
                    _ => Some(literal::decode(&stored.read_all().ok()?, encoding)?.into()),
                }
            }
            _ => {
                let &[text @ (Value::Text(_) | Value::Payload(_)), _] = self.call(value, Known::Encode)? else {
                    return None;
                };
                let text = self.content(text)?;
                let latin1 = str::from_utf8(&text.read_all().ok()?)
                    .ok()?
                    .chars()
                    .map(u8::try_from)
                    .collect::<Result<Vec<_>, _>>();
                Some(latin1.ok()?.into())
            }
        }
    }

    pub fn type_name(&self, value: Value) -> Text {
        let builtin = match value {
            Value::None => "NoneType",
            Value::False | Value::True => "bool",
            Value::Int(_) | Value::BigInt(_) => "int",
            Value::Float(_) => "float",
            Value::Bytes(_) => "bytes",
            Value::Payload(index) if self.payload(index).encoding == Encoding::Bytes => "bytes",
            Value::Text(_) | Value::Payload(_) => "str",
            Value::Tuple(_) => "tuple",
            Value::List(_) => "list",
            Value::Dict(_) => "dict",
            Value::Set(_) => "set",
            Value::FrozenSet(_) => "frozenset",
            Value::Global(_) => "type",
            Value::Persistent(_) => "object",
            Value::Object(index) => match self.class(&self.objects[index]) {
                Some(class) => return type_made_by(class),
                None => "object",
            },
        };
        let mut name = Text::const_new("builtins.");
        name.push_str(builtin);
        name
    }
}

fn type_made_by(callable: &Global) -> Text {
    match callable.known {
        Known::Tensor | Known::TypedTensor | Known::SparseTensor | Known::MetaTensor => "torch.Tensor".into(),
        Known::NumpyReconstruct | Known::NumpyFromBuffer | Known::JoblibArray => "numpy.ndarray".into(),
        _ => callable.path(),
    }
}

impl Value {
    pub fn int(self) -> Option<i64> {
        let Self::Int(number) = self else { return None };
        Some(number)
    }
}
