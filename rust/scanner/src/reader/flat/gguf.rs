//! GGUF: typed keys, a table of tensors, and then their data. Shapes keep the file's order, the reverse of numpy's.

use super::cursor::Cursor;
use super::{LONGEST_NOTE, add_property, cut_short, elements, grouped, tensor};
use crate::error::{damaged, refused};
use crate::rows::model::{Shape, Tensor};
use crate::text::Text;
use crate::{Error, Model, Result, Source, limits, memory};

const NEWEST_VERSION: u64 = 3;
const STRING: u64 = 8;
const ARRAY: u64 = 9;
const LONGEST_NAME: u64 = 65535;
const MOST_KEYS: u64 = 100_000;
/// Strings and arrays within arrays, which are stepped over one by one. The largest vocabularies have under a million.
const MOST_ITEMS: u64 = 50_000_000;
const DEEPEST_ARRAY: usize = 256;
const REMOVED_TYPES: [u64; 8] = [4, 5, 31, 32, 33, 36, 37, 38];

/// A type's name, and the elements and bytes of one block.
pub fn block_type(kind: u64) -> Option<(&'static str, i128, i128)> {
    Some(match kind {
        0 => ("float32", 1, 4),
        1 => ("float16", 1, 2),
        2 => ("q4_0", 32, 18),
        3 => ("q4_1", 32, 20),
        4 => ("q4_2", 16, 10),
        5 => ("q4_3", 16, 12),
        6 => ("q5_0", 32, 22),
        7 => ("q5_1", 32, 24),
        8 => ("q8_0", 32, 34),
        9 => ("q8_1", 32, 40),
        10 => ("q2_k", 256, 84),
        11 => ("q3_k", 256, 110),
        12 => ("q4_k", 256, 144),
        13 => ("q5_k", 256, 176),
        14 => ("q6_k", 256, 210),
        15 => ("q8_k", 256, 292),
        16 => ("iq2_xxs", 256, 66),
        17 => ("iq2_xs", 256, 74),
        18 => ("iq3_xxs", 256, 98),
        19 => ("iq1_s", 256, 50),
        20 => ("iq4_nl", 32, 18),
        21 => ("iq3_s", 256, 110),
        22 => ("iq2_s", 256, 82),
        23 => ("iq4_xs", 256, 136),
        24 => ("int8", 1, 1),
        25 => ("int16", 1, 2),
        26 => ("int32", 1, 4),
        27 => ("int64", 1, 8),
        28 => ("float64", 1, 8),
        29 => ("iq1_m", 256, 56),
        30 => ("bfloat16", 1, 2),
        31 => ("q4_0_4_4", 32, 18),
        32 => ("q4_0_4_8", 32, 18),
        33 => ("q4_0_8_8", 32, 18),
        34 => ("tq1_0", 256, 54),
        35 => ("tq2_0", 256, 66),
        36 => ("iq4_nl_4_4", 32, 18),
        37 => ("iq4_nl_4_8", 32, 18),
        38 => ("iq4_nl_8_8", 32, 18),
        39 => ("mxfp4", 32, 17),
        40 => ("nvfp4", 64, 36),
        41 => ("q1_0", 128, 18),
        _ => return None,
    })
}

/// Gives each tensor's offset.
pub fn read(source: &Source, model: &mut Model) -> Result<Vec<u64>> {
    let mut input = Cursor::new(source);
    input.big_endian = *source.read(4, 2)? == [0, 0];
    let [_, version] = input.words()?;
    model.format_version = Some(version.to_string().into());
    if !(1..=NEWEST_VERSION).contains(&version) {
        let cause = format!("it is GGUF version {version}, and the newest that is read is {NEWEST_VERSION}");
        return Err(Error::Unsupported(cause));
    } else if input.big_endian {
        model.note("byte_order", "big");
    }
    let mut header = Header { input, size_width: if version == 1 { 4 } else { 8 }, items: 0 };
    let (tensor_count, key_count) = (header.count()?, header.count()?);
    if tensor_count > limits::TENSORS as u64 || key_count > MOST_KEYS {
        return Err(refused!("it names more than {} tensors or {} keys", grouped(limits::TENSORS), grouped(MOST_KEYS)));
    }
    let alignment = header.properties(key_count, model)?;

    let (mut needed, mut offsets, table) = (0, Vec::new(), header.input.position());
    for count in 0..tensor_count {
        let (tensor, offset) = header.tensor()?;
        memory::reserve(header.input.position() - table + count * size_of::<Tensor>() as u64)?;
        if header.input.position() - table > limits::READ_BYTES {
            return Err(refused!("its table of tensors has more than {} MiB", limits::READ_BYTES >> 20));
        }
        needed = needed.max(i128::from(offset) + i128::from(tensor.size_bytes.unwrap_or(0)));
        model.tensors.push(tensor);
        offsets.push(offset);
    }
    if version == 1 {
        model.note("outdated", "it is GGUF version 1, which llama.cpp no longer loads");
    }
    let is_used = |dtype: &&str| model.tensors.iter().any(|tensor| tensor.dtype.as_deref() == Some(dtype));
    let removed: Vec<_> = REMOVED_TYPES.into_iter().filter_map(block_type).map(|it| it.0).filter(is_used).collect();
    if !removed.is_empty() {
        model.note(
            "outdated",
            &format!("it has tensors of type {}, which llama.cpp has removed", removed.join(" and ")),
        );
    }
    let start = header.input.position().next_multiple_of(alignment);
    let present = i128::from(source.size()) - i128::from(start);
    if needed > present.max(0) {
        return Err(cut_short(needed, present));
    }
    Ok(offsets.into_iter().map(|offset| start + offset).collect())
}

struct Header {
    input: Cursor,
    /// The bytes of a length.
    size_width: usize,
    items: u64,
}

impl Header {
    /// Gives the alignment of the data.
    fn properties(&mut self, count: u64, model: &mut Model) -> Result<u64> {
        let mut alignment = Some(32);
        for _ in 0..count {
            let (key, kind) = (self.name()?, self.input.number(4)?);
            if kind == ARRAY {
                add_property(model, &format!("{key}.length"), &self.skip_array(0)?.to_string());
            } else if let Some(value) = self.scalar(kind)? {
                add_property(model, &[if key.contains('.') { "" } else { "gguf." }, &key].concat(), &value);
                if key == "general.alignment" {
                    alignment = value.parse().ok().filter(|&it| it > 0 && !matches!(kind, STRING | 6 | 12));
                }
            }
        }
        alignment.ok_or_else(|| damaged!("its general.alignment is not a positive number"))
    }

    fn tensor(&mut self) -> Result<(Tensor, u64)> {
        let (name, rank) = (self.name()?, self.input.number(4)? as usize);
        let size = |_| self.input.number(self.size_width).map(|size| size.try_into().unwrap_or(i64::MAX));
        let shape: Shape = (0..rank.min(limits::TENSOR_RANK)).map(size).collect::<Result<_>>()?;
        let count = elements(&shape);
        if rank > limits::TENSOR_RANK || count >= 1 << 56 || shape.iter().any(|&size| size >= 1 << 56) {
            return Err(damaged!("tensor {name}: no tensor can have its shape"));
        }
        let (kind, offset) = (self.input.number(4)?, self.input.number(8)?);
        let Some((dtype, block_elements, block_bytes)) = block_type(kind) else {
            return Ok((tensor(name, format!("ggml_type_{kind}").into(), shape, None), offset));
        };
        if let Some(row) = shape.first().filter(|&&row| row % block_elements as i64 != 0) {
            return Err(damaged!("tensor {name}: its rows of {row} are not whole blocks of {dtype}"));
        }
        Ok((tensor(name, dtype.into(), shape, Some((count / block_elements * block_bytes) as i64)), offset))
    }

    /// A length, or a number of items. Each takes at least a byte of the file.
    fn count(&mut self) -> Result<u64> {
        let count = self.input.number(self.size_width)?;
        if count > self.input.size - self.input.position() { Err(self.input.cut_short()) } else { Ok(count) }
    }

    fn name(&mut self) -> Result<Text> {
        let name = self.string(LONGEST_NAME)?;
        name.ok_or_else(|| damaged!("its header is corrupt: a name has more than {} bytes", grouped(LONGEST_NAME)))
    }

    fn string(&mut self, longest: u64) -> Result<Option<Text>> {
        let size = self.count()?;
        if size > longest { self.input.skip(size).map(|()| None) } else { self.input.text(size).map(Some) }
    }

    /// None for a long string.
    fn scalar(&mut self, kind: u64) -> Result<Option<Text>> {
        if kind == STRING {
            return self.string(LONGEST_NOTE as u64);
        }
        let width = self.width(kind)?;
        let (bits, unused) = (self.input.number(width)?, 64 - 8 * width);
        let text = match kind {
            1 | 3 | 5 | 11 => ((bits << unused) as i64 >> unused).to_string(),
            6 => float(format!("{:.5e}", f32::from_bits(bits as u32)).parse().unwrap_or(f64::NAN), 1e6),
            7 => (bits != 0).to_string(),
            12 => float(f64::from_bits(bits), 1e16),
            _ => bits.to_string(),
        };
        Ok(Some(text.strip_suffix(".0").filter(|_| kind == 6).unwrap_or(&text).into()))
    }

    /// Gives its length.
    fn skip_array(&mut self, depth: usize) -> Result<u64> {
        let (kind, count) = (self.input.number(4)?, self.count()?);
        if !matches!(kind, STRING | ARRAY) {
            return self.input.skip(count.saturating_mul(self.width(kind)? as u64)).map(|()| count);
        } else if depth == DEEPEST_ARRAY {
            return Err(refused!("its content is nested too deeply"));
        }
        self.items += count;
        if self.items > MOST_ITEMS {
            return Err(refused!("its arrays hold more than {} strings and arrays", grouped(MOST_ITEMS)));
        } else if kind == STRING {
            self.input.skip_texts(count, self.size_width)?;
        } else {
            (0..count).try_for_each(|_| self.skip_array(depth + 1).map(drop))?;
        }
        Ok(count)
    }

    fn width(&self, kind: u64) -> Result<usize> {
        match kind {
            0 | 1 | 7 => Ok(1),
            2 | 3 => Ok(2),
            4..=6 => Ok(4),
            10..=12 => Ok(8),
            _ => Err(damaged!(
                "its header is corrupt: an unknown type of value before byte {}",
                grouped(self.input.position())
            )),
        }
    }
}

/// As Python spells it: with an exponent of two digits if it is tiny, or at least `large`.
fn float(value: f64, large: f64) -> String {
    match format!("{value:e}").split_once('e') {
        Some((digits, exponent)) if value != 0.0 && !(1e-4..large).contains(&value.abs()) => {
            format!("{digits}e{:+03}", exponent.parse().unwrap_or(0))
        }
        _ => format!("{value:?}").to_lowercase(),
    }
}
