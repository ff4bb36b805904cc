//! A dict's key as a part of a tensor's name. Keys that differ should give names that differ.

use std::fmt::Write;

use super::numpy::Array;
use super::{Known, Pickle, Value};
use crate::text::escape;

/// A key of more parts than this is named by its type.
const MOST_PARTS: usize = 8;

impl Pickle {
    /// `(1, a)` for a tuple, `Split(train)` for an enum or a path, and `<module.Class>` for anything else.
    pub(super) fn write_key(&self, key: Value, name: &mut String) {
        let start = name.len();
        if self.write_plain(key, name).or_else(|| self.write_compound(key, name)).is_none() {
            name.truncate(start);
            name.extend(["<", &self.type_name(key), ">"]);
        }
    }

    fn write_plain(&self, key: Value, name: &mut String) -> Option<()> {
        match key {
            Value::Text(span) | Value::Bytes(span) => name.write_str(&escape(self.raw(span))),
            Value::Int(number) => write!(name, "{number}"),
            Value::Float(bits) => write!(name, "{:?}", f64::from_bits(bits)),
            Value::True => name.write_str("True"),
            Value::False => name.write_str("False"),
            Value::None => name.write_str("None"),
            _ => match self.scalar(key) {
                Some(scalar) => name.write_str(&self.scalar_text(&scalar)?),
                None => name.write_str(&escape(&self.short_bytes(key)?)),
            },
        }
        .ok()
    }

    fn write_compound(&self, key: Value, name: &mut String) -> Option<()> {
        let parts = match self.object(key) {
            Some(object) => {
                name.push_str(self.class(object)?.name());
                self.items(object.args)
            }
            None => self.items(key),
        };
        if parts.is_empty() || parts.len() > MOST_PARTS {
            return None;
        }
        for (index, &part) in parts.iter().enumerate() {
            name.push_str(if index == 0 { "(" } else { ", " });
            self.write_plain(part, name)?;
        }
        name.push(')');
        Some(())
    }

    /// The labels that `numpy.unique` returns: integers and strings.
    fn scalar_text(&self, scalar: &Array) -> Option<String> {
        let bytes = self.short_bytes(scalar.data).filter(|_| !scalar.dtype.big_endian)?;
        let unsigned = |bytes: &[u8]| bytes.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte));
        match (scalar.dtype.name.trim_end_matches(char::is_numeric), bytes.len()) {
            ("uint", 1..=8) => Some(unsigned(&bytes).to_string()),
            ("int", size @ 1..=8) => {
                let spare_bits = 64 - 8 * size;
                Some(((unsigned(&bytes) << spare_bits) as i64 >> spare_bits).to_string())
            }
            ("str", _) => bytes.chunks(4).map(|code| char::from_u32(unsigned(code) as u32)).collect(),
            _ => None,
        }
    }

    /// Bytes in any protocol's form, unless they are so long that they were stepped over.
    fn short_bytes(&self, value: Value) -> Option<Vec<u8>> {
        let (Value::Text(_) | Value::Bytes(_)) = self.call(value, Known::Encode).map_or(Some(&value), <[_]>::first)?
        else {
            return None;
        };
        Some(self.content(value)?.read_all().ok()?.to_vec())
    }
}
