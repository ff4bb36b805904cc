//! Stepping over bulk, such as a protobuf's weights for Python's decoders.

use std::io::{BufReader, Read};

use crate::error::{damaged, refused, truncated};
use crate::io::source::Reader;
use crate::{Error, Result, Source, limits};

pub const VARINT: u64 = 0;
const FIXED64: u64 = 1;
pub const BYTES: u64 = 2;
const FIXED32: u64 = 5;
/// protobuf's own parsers stop here too.
const DEEPEST_MESSAGE: usize = 100;
/// A nested message's length is written before it is known, in a varint of this fixed width.
const LENGTH_BYTES: usize = 5;
const SHORT_FIELD: u64 = 64;
/// Added to the number of a field whose size is given, for a field that gives its offset.
const OFFSET_FIELDS: u64 = 10_000;

/// What becomes of a field. One that has no rule is dropped.
#[derive(Clone, Copy)]
pub enum Rule {
    Keep,
    /// It is kept if it has at most `SHORT_FIELD` bytes, as a scalar or a shape has.
    Short,
    /// Its bytes are replaced by their offset and their number. A list that is not packed has only the number.
    Size,
    /// It is a message, with the rules at this index.
    Message(usize),
}

/// The protobuf that fills a source, with only the fields that have rules. The others are never read.
pub fn protobuf(source: &Source, rules: &[Vec<(u64, Rule)>], root: usize) -> Result<Vec<u8>> {
    let mut skimmer = Skimmer { input: Cursor::new(source, 4 << 10), rules, output: Vec::new() };
    skimmer.message(root, source.size(), 0)?;
    Ok(skimmer.output)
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

    pub fn varint(&mut self, end: u64) -> Result<u64> {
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

    pub fn skip(&mut self, size: u64, end: u64) -> Result<()> {
        self.position = self.after(size, end)?;
        Ok(self.reader.seek_relative(size as i64)?)
    }

    pub fn fill(&mut self, buffer: &mut [u8], end: u64) -> Result<()> {
        self.position = self.after(buffer.len() as u64, end)?;
        self.reader.read_exact(buffer).map_err(|error| Error::from_reader(error, "the file"))
    }

    fn after(&self, size: u64, end: u64) -> Result<u64> {
        let at = self.position;
        (at.checked_add(size).filter(|&after| after <= end)).ok_or_else(|| {
            truncated!("truncated or corrupt: {size} bytes are needed at byte {at}, but it ends at {end}")
        })
    }
}

struct Skimmer<'a> {
    input: Cursor,
    rules: &'a [Vec<(u64, Rule)>],
    output: Vec<u8>,
}

impl Skimmer<'_> {
    fn message(&mut self, kind: usize, end: u64, depth: usize) -> Result<()> {
        if depth == DEEPEST_MESSAGE {
            return Err(refused!("its messages are nested more than {DEEPEST_MESSAGE} deep"));
        }
        // The last field whose size was written: its number, its total, and where that starts and ends in the output.
        let mut run = (0, 0, 0, 0);
        while self.input.position < end {
            let tag = self.input.varint(end)?;
            let (number, wire_type) = (tag >> 3, tag & 7);
            let (value, size) = match wire_type {
                VARINT if number > 0 => (Some(self.input.varint(end)?), 0),
                BYTES if number > 0 => self.input.varint(end).map(|size| (Some(size), size))?,
                FIXED64 if number > 0 => (None, 8),
                FIXED32 if number > 0 => (None, 4),
                _ => return Err(damaged!("corrupt: no field can start at byte {}", self.input.position - 1)),
            };
            let field_end = self.input.after(size, end)?;
            match (self.rules[kind].iter().find(|rule| rule.0 == number).map(|rule| rule.1), wire_type) {
                (Some(Rule::Short), _) if size > SHORT_FIELD => self.input.skip(size, end)?,
                (Some(Rule::Keep | Rule::Short), _) => {
                    self.write(tag);
                    value.into_iter().for_each(|value| self.write(value));
                    let start = self.check_room(size)?;
                    self.output.resize(start + size as usize, 0);
                    self.input.fill(&mut self.output[start..], end)?;
                }
                (Some(Rule::Size), _) => {
                    if (run.0, run.3) != (number, self.output.len()) {
                        run = (number, 0, self.check_room(0)?, 0);
                    }
                    run.1 += if wire_type == VARINT { 1 } else { size };
                    self.output.truncate(run.2);
                    if wire_type == BYTES && run.1 == size {
                        self.write((OFFSET_FIELDS + number) << 3 | VARINT);
                        self.write(self.input.position);
                    }
                    self.write(number << 3 | VARINT);
                    self.write(run.1);
                    run.3 = self.output.len();
                    self.input.skip(size, end)?;
                }
                (Some(Rule::Message(inner)), BYTES) => {
                    self.write(tag);
                    self.nested(inner, field_end, depth + 1)?;
                }
                _ => self.input.skip(size, end)?,
            }
        }
        Ok(())
    }

    fn nested(&mut self, kind: usize, end: u64, depth: usize) -> Result<()> {
        let start = self.check_room(0)?;
        self.output.extend([0; LENGTH_BYTES]);
        self.message(kind, end, depth)?;
        let length = self.output.len() - start - LENGTH_BYTES;
        for (place, byte) in self.output[start..][..LENGTH_BYTES].iter_mut().enumerate() {
            *byte = (length >> (7 * place)) as u8 & 0x7f | if place + 1 < LENGTH_BYTES { 0x80 } else { 0 };
        }
        Ok(())
    }

    fn write(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.output.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.output.push(value as u8);
    }

    /// Where the next bytes go, if there is room for so many.
    fn check_room(&self, size: u64) -> Result<usize> {
        if self.output.len() as u64 + size > limits::READ_BYTES {
            return Err(refused!("even without its weights it needs more than {} MiB", limits::READ_BYTES >> 20));
        }
        Ok(self.output.len())
    }
}
