//! Stepping over bulk, such as a protobuf's weights for Python's decoders.

use std::io::{BufRead, BufReader, Read};
use std::ops::Range;

use foldhash::HashMap;

use crate::error::{damaged, refused, truncated};
use crate::io::source::Reader;
use crate::{Error, Result, Source, limits, memory};

pub const VARINT: u64 = 0;
const FIXED64: u64 = 1;
pub const BYTES: u64 = 2;
const FIXED32: u64 = 5;
/// protobuf's own parsers stop here too.
const DEEPEST_MESSAGE: usize = 100;
const SHORT_FIELD: u64 = 64;
/// Enough for a tensor's first element.
const HEAD_BYTES: u64 = 16;
/// About what an item takes once it is a Python object, whose allocation may not fail either.
const OBJECT_BYTES: u64 = 64;

#[derive(Clone, Copy)]
pub enum Kind {
    Int32,
    Int64,
    Uint64,
    Bool,
    Fixed32,
    Float,
    Double,
    String,
    Bytes,
    /// It is stepped over, and becomes a message of its size and, if it is in one piece, its offset and first bytes.
    Span,
    /// With the fields at this index of the schema.
    Message(usize),
}

#[derive(Clone, Copy)]
pub struct Field {
    pub number: u64,
    pub kind: Kind,
    pub is_repeated: bool,
    /// It is read only if it has at most `SHORT_FIELD` bytes, as a scalar or a shape has.
    pub is_short: bool,
}

pub enum Value {
    Signed(i64),
    Unsigned(u64),
    Bool(bool),
    Float(f64),
    /// By its number in `Items::strings`.
    String(usize),
    Bytes(Range<usize>),
    /// Its content is the items from the next one up to this index.
    Message(usize),
}

/// A protobuf's values, in the file's order.
#[derive(Default)]
pub struct Items {
    /// Each with the index of its field in its message's schema.
    pub values: Vec<(usize, Value)>,
    /// Each distinct string, with its number: a graph says most names several times.
    pub strings: HashMap<Box<[u8]>, usize>,
    /// What `Value::Bytes` is a range of.
    pub bytes: Vec<u8>,
}

/// The protobuf that fills a source. Fields that the schema lacks are never read.
pub fn protobuf(source: &Source, schema: &[Vec<Field>], root: usize) -> Result<Items> {
    let mut skimmer = Skimmer { input: Cursor::new(source, 4 << 10), schema, items: Items::default(), text_bytes: 0 };
    skimmer.message(root, source.size(), 0)?;
    Ok(skimmer.items)
}

/// Reads forward. Each step is given the end that it may not pass.
pub(crate) struct Cursor {
    reader: BufReader<Reader>,
    pub position: u64,
}

impl Cursor {
    pub fn new(source: &Source, buffer_size: usize) -> Self {
        Self { reader: BufReader::with_capacity(buffer_size, source.reader()), position: 0 }
    }

    #[inline(always)]
    pub fn varint(&mut self, end: u64) -> Result<u64> {
        match self.reader.buffer() {
            &[byte @ ..0x80, ..] if self.position < end => {
                self.reader.consume(1);
                self.position += 1;
                Ok(byte.into())
            }
            _ => self.long_varint(end),
        }
    }

    fn long_varint(&mut self, end: u64) -> Result<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte(end)?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(damaged!("corrupt: a number has no end at byte {}", self.position))
    }

    pub fn byte(&mut self, end: u64) -> Result<u8> {
        let mut byte = [0];
        self.fill(&mut byte, end).map(|()| byte[0])
    }

    #[inline]
    pub fn skip(&mut self, size: u64, end: u64) -> Result<()> {
        self.position = self.after(size, end)?;
        if size <= self.reader.buffer().len() as u64 {
            self.reader.consume(size as usize);
            return Ok(());
        }
        Ok(self.reader.seek_relative(size as i64)?)
    }

    pub fn fill(&mut self, buffer: &mut [u8], end: u64) -> Result<()> {
        self.position = self.after(buffer.len() as u64, end)?;
        self.reader.read_exact(buffer).map_err(|error| Error::from_reader(error, "the file"))
    }

    /// Show `visit` the next bytes, which the caller knows to be there. Most lie in the buffer, and are not copied.
    fn visit<T>(&mut self, size: u64, visit: impl FnOnce(&[u8]) -> T) -> Result<T> {
        let Some(bytes) = self.reader.buffer().get(..size as usize) else {
            let mut bytes = vec![0; size as usize];
            return self.fill(&mut bytes, u64::MAX).map(|()| visit(&bytes));
        };
        let result = visit(bytes);
        self.reader.consume(size as usize);
        self.position += size;
        Ok(result)
    }

    #[inline]
    fn after(&self, size: u64, end: u64) -> Result<u64> {
        let at = self.position;
        (at.checked_add(size).filter(|&after| after <= end)).ok_or_else(|| {
            truncated!("truncated or corrupt: {size} bytes are needed at byte {at}, but it ends at {end}")
        })
    }
}

impl Kind {
    fn wire_type(self) -> u64 {
        match self {
            Self::Int32 | Self::Int64 | Self::Uint64 | Self::Bool => VARINT,
            Self::Fixed32 | Self::Float => FIXED32,
            Self::Double => FIXED64,
            _ => BYTES,
        }
    }

    fn number(self, bits: u64) -> Value {
        match self {
            Self::Int32 => Value::Signed((bits as i32).into()),
            Self::Int64 => Value::Signed(bits as i64),
            Self::Bool => Value::Bool(bits != 0),
            Self::Float => Value::Float(f32::from_bits(bits as u32).into()),
            Self::Double => Value::Float(f64::from_bits(bits)),
            _ => Value::Unsigned(bits),
        }
    }
}

struct Skimmer<'a> {
    input: Cursor,
    schema: &'a [Vec<Field>],
    items: Items,
    text_bytes: u64,
}

impl Skimmer<'_> {
    fn message(&mut self, message: usize, end: u64, depth: usize) -> Result<()> {
        if depth == DEEPEST_MESSAGE {
            return Err(refused!("its messages are nested more than {DEEPEST_MESSAGE} deep"));
        }
        let fields = &self.schema[message];
        // The last field's number and index: a list repeats them.
        let mut last = (0, None);
        // The last span: its field, its items, and its size, to which each entry of a list that is not packed adds.
        let mut run = (usize::MAX, 0..0, 0);
        while self.input.position < end {
            self.reserve(0)?;
            let tag = self.input.varint(end)?;
            let (number, wire_type) = (tag >> 3, tag & 7);
            let is_valid = (1..1 << 29).contains(&number);
            let (bits, size) = match wire_type {
                VARINT | FIXED64 | FIXED32 if is_valid => (self.bits(wire_type, end)?, 0),
                BYTES if is_valid => (0, self.input.varint(end)?),
                _ => return Err(damaged!("corrupt: no field can start at byte {}", self.input.position - 1)),
            };
            let (field_end, start) = (self.input.after(size, end)?, self.items.values.len());
            if last.0 != number {
                last = (number, fields.iter().position(|field| field.number == number));
            }
            let Some(at) = last.1.filter(|&at| !(fields[at].is_short && size > SHORT_FIELD)) else {
                self.input.skip(size, end)?;
                continue;
            };
            match fields[at].kind {
                Kind::Span => {
                    if (run.0, run.1.end) != (at, start) {
                        run = (at, start..start, 0);
                    }
                    run.2 += [1, 8, size, 0, 0, 4][wire_type as usize];
                    self.items.values.truncate(run.1.start);
                    self.span(at, run.2, wire_type == BYTES && run.2 == size)?;
                    run.1.end = self.items.values.len();
                }
                kind if wire_type != kind.wire_type() => {
                    let is_packed = wire_type == BYTES && fields[at].is_repeated;
                    while is_packed && self.input.position < field_end {
                        let bits = self.bits(kind.wire_type(), field_end).map_err(as_malformed)?;
                        self.push(at, kind.number(bits));
                        self.reserve(0)?;
                    }
                }
                Kind::Message(inner) => {
                    self.push(at, Value::Message(0));
                    self.message(inner, field_end, depth + 1)?;
                    self.items.values[start].1 = Value::Message(self.items.values.len());
                }
                Kind::String => self.string(size).map(|number| self.push(at, Value::String(number)))?,
                Kind::Bytes => self.bytes(size).map(|range| self.push(at, Value::Bytes(range)))?,
                kind => self.push(at, kind.number(bits)),
            }
            if self.input.position < field_end {
                self.input.skip(field_end - self.input.position, end)?;
            }
        }
        Ok(())
    }

    fn span(&mut self, field: usize, size: u64, is_whole: bool) -> Result<()> {
        self.push(field, Value::Message(self.items.values.len() + if is_whole { 4 } else { 2 }));
        self.push(0, Value::Unsigned(size));
        if is_whole {
            self.push(1, Value::Unsigned(self.input.position));
            self.bytes(size.min(HEAD_BYTES)).map(|head| self.push(2, Value::Bytes(head)))?;
        }
        Ok(())
    }

    #[inline(always)]
    fn bits(&mut self, wire_type: u64, end: u64) -> Result<u64> {
        if wire_type == VARINT {
            return self.input.varint(end);
        }
        let mut bytes = [0; 8];
        self.input.fill(&mut bytes[..if wire_type == FIXED32 { 4 } else { 8 }], end)?;
        Ok(u64::from_le_bytes(bytes))
    }

    fn bytes(&mut self, size: u64) -> Result<Range<usize>> {
        self.reserve(size)?;
        let start = self.items.bytes.len();
        self.input.visit(size, |bytes| self.items.bytes.extend_from_slice(bytes))?;
        Ok(start..self.items.bytes.len())
    }

    fn string(&mut self, size: u64) -> Result<usize> {
        self.reserve(size)?;
        let strings = &mut self.items.strings;
        self.input.visit(size, |text| {
            if let Some(&number) = strings.get(text) {
                return Ok(number);
            }
            str::from_utf8(text).map_err(|_| malformed())?;
            strings.insert(text.into(), strings.len());
            Ok(strings.len() - 1)
        })?
    }

    fn push(&mut self, field: usize, value: Value) {
        self.items.values.push((field, value));
    }

    fn reserve(&mut self, size: u64) -> Result<()> {
        self.text_bytes += size;
        if self.text_bytes + size_of_val(&*self.items.values) as u64 > limits::READ_BYTES {
            return Err(refused!("even without its weights it needs more than {} MiB", limits::READ_BYTES >> 20));
        }
        memory::reserve(self.text_bytes + OBJECT_BYTES * self.items.values.len() as u64)
    }
}

fn malformed() -> Error {
    damaged!("truncated or corrupt: it does not parse as protobuf")
}

/// A packed list that ends within a number is no sign that the file was cut.
fn as_malformed(error: Error) -> Error {
    if matches!(error, Error::Truncated(_) | Error::Damaged(_)) { malformed() } else { error }
}
