//! safetensors: a u64, that many bytes of JSON, and then the tensors end to end.

use foldhash::{HashMap, HashMapExt};
use jiter::{Jiter, Peek};

use super::json::{Malformed, Parsed, object, sizes};
use super::{add_property, cut_short, elements, grouped, tensor};
use crate::error::{damaged, refused};
use crate::rows::model::{Shape, Tensor};
use crate::text::Text;
use crate::{Model, Result, Source, limits, memory};

/// A header's rows take this many times its bytes, at most.
const GROWTH: u64 = 6;
const USUAL_ENTRY: usize = 96;

/// A dtype's name in the tables, and its bits.
fn dtype(name: &str) -> Option<(&'static str, u8)> {
    Some(match name {
        "F32" => ("float32", 32),
        "F16" => ("float16", 16),
        "BF16" => ("bfloat16", 16),
        "F64" => ("float64", 64),
        "BOOL" => ("bool", 8),
        "C64" => ("complex64", 64),
        "F4" => ("float4_e2m1fn", 4),
        "F6_E2M3" => ("float6_e2m3fn", 6),
        "F6_E3M2" => ("float6_e3m2fn", 6),
        "F8_E4M3" => ("float8_e4m3fn", 8),
        "F8_E4M3FNUZ" => ("float8_e4m3fnuz", 8),
        "F8_E5M2" => ("float8_e5m2", 8),
        "F8_E5M2FNUZ" => ("float8_e5m2fnuz", 8),
        "F8_E8M0" => ("float8_e8m0fnu", 8),
        "I8" => ("int8", 8),
        "I16" => ("int16", 16),
        "I32" => ("int32", 32),
        "I64" => ("int64", 64),
        "U8" => ("uint8", 8),
        "U16" => ("uint16", 16),
        "U32" => ("uint32", 32),
        "U64" => ("uint64", 64),
        _ => return None,
    })
}

fn framework(format: &str) -> Option<&str> {
    match format {
        "pt" => Some("torch"),
        "tf" => Some("tensorflow"),
        "np" => Some("numpy"),
        "pd" => Some("paddle"),
        "flax" | "mlx" => Some(format),
        _ => None,
    }
}

/// Tensors and properties keep the file's order.
#[derive(Default)]
struct Header {
    entries: Vec<(Text, Entry)>,
    properties: Vec<(Text, Text)>,
    count: usize,
}

struct Entry {
    /// Its name and bits, or else the name that the file gives.
    dtype: Result<(&'static str, u8), Box<str>>,
    shape: Shape,
    extent: (i64, i64),
}

/// The inner result is each tensor's offset, or how the tensors fail to cover the file.
pub fn read(source: &Source, model: &mut Model) -> Result<Result<Vec<u64>>> {
    let size = source.read(0, 8)?.iter().rev().fold(0, |size, &byte| size << 8 | u64::from(byte));
    let bytes = source.read(8, size)?;
    memory::reserve(size * GROWTH)?;
    let Header { mut entries, mut properties, count } =
        Header::parse(&bytes).map_err(|_| damaged!("its header is corrupt: it is not a JSON table of tensors"))?;
    if count > limits::TENSORS {
        return Err(refused!("it names more than {} tensors", grouped(limits::TENSORS)));
    }
    keep_last(&mut entries);
    keep_last(&mut properties);
    for (key, value) in &properties {
        if key == "format" {
            model.framework = framework(value).map(Into::into);
        }
        add_property(model, &["safetensors.", key].concat(), value);
    }
    let extents: Vec<_> = entries.iter().map(|(_, entry)| entry.extent).collect();
    let mut tensors = Vec::with_capacity(entries.len());
    for (name, entry) in entries {
        tensors.push(row(name, entry)?);
    }
    model.tensors = tensors;
    let offsets = extents.iter().map(|extent| 8 + size + extent.0 as u64).collect();
    Ok(check_coverage(&extents, &model.tensors, (source.size() - 8 - size).into()).map(|()| offsets))
}

#[inline(always)]
fn row(name: Text, Entry { dtype, shape, extent: (start, end) }: Entry) -> Result<Tensor> {
    let (dtype, bits) = dtype.map_err(|given| {
        damaged!("tensor {name} has the dtype {given:.40}, which safetensors 0.8 refuses as unknown")
    })?;
    if elements(&shape).saturating_mul(bits.into()) != i128::from(end - start) * 8 {
        return Err(damaged!("tensor {name}: its shape {shape:?} does not fit its {} bytes", grouped(end - start)));
    }
    Ok(tensor(name, Text::const_new(dtype), shape, Some(end - start)))
}

/// The library loads only a file whose tensors cover its data exactly.
fn check_coverage(extents: &[(i64, i64)], tensors: &[Tensor], data_size: i128) -> Result<()> {
    let mut sorted: Vec<_> =
        extents.iter().zip(tensors).map(|(extent, tensor)| (extent, tensor.name.as_deref())).collect();
    sorted.sort_unstable();
    let mut covered = 0;
    for (&(start, end), name) in sorted {
        if start != covered {
            return Err(damaged!("tensor {} does not start where the one before it ends", name.unwrap_or_default()));
        }
        covered = end;
    }
    match data_size - i128::from(covered) {
        0 => Ok(()),
        ..0 => Err(cut_short(covered.into(), data_size)),
        rest => Err(damaged!("{} bytes follow its last tensor", grouped(rest))),
    }
}

/// Of a key that occurs twice, the library takes the last value.
fn keep_last<V>(pairs: &mut Vec<(Text, V)>) {
    if pairs.is_sorted_by(|a, b| a.0 < b.0) {
        return;
    }
    let mut last = HashMap::with_capacity(pairs.len());
    last.extend(pairs.iter().enumerate().map(|(at, (key, _))| (key.as_str(), at)));
    if last.len() < pairs.len() {
        let kept: Vec<_> = pairs.iter().enumerate().map(|(at, (key, _))| last[key.as_str()] == at).collect();
        let mut kept = kept.into_iter();
        pairs.retain(|_| kept.next() == Some(true));
    }
}

impl Header {
    fn parse(bytes: &[u8]) -> Parsed<Self> {
        let entries = Vec::with_capacity((bytes.len() / USUAL_ENTRY).min(1 << 12));
        let (mut header, mut json) = (Self { entries, ..Self::default() }, Jiter::new(bytes));
        object(&mut json, |name, json| {
            if name == "__metadata__" {
                return properties(json).map(|found| header.properties = found);
            }
            header.count += 1;
            match header.count > limits::TENSORS {
                true => json.next_skip()?,
                false => header.entries.push((name, entry(json)?)),
            }
            Ok(())
        })?;
        json.finish()?;
        Ok(header)
    }
}

#[inline(always)]
fn entry(json: &mut Jiter) -> Parsed<Entry> {
    let (mut kind, mut shape, mut offsets) = (None, None, None);
    let mut next = json.next_object()?;
    while let Some(key) = next {
        let is_repeated = match key {
            "dtype" => kind.replace(json.next_str().map(|given| dtype(given).ok_or_else(|| given.into()))?).is_some(),
            "shape" => shape.replace(sizes(json)?).is_some(),
            "data_offsets" => offsets.replace(sizes(json)?).is_some(),
            _ => json.next_skip().map(|()| false)?,
        };
        next = if is_repeated { return Err(Malformed) } else { json.next_key()? };
    }
    match (kind, shape, offsets.as_deref()) {
        (Some(dtype), Some(shape), Some(&[start, end])) => Ok(Entry { dtype, shape, extent: (start, end) }),
        _ => Err(Malformed),
    }
}

fn properties(json: &mut Jiter) -> Parsed<Vec<(Text, Text)>> {
    let mut found = Vec::new();
    match json.peek()? {
        Peek::Null => json.known_null()?,
        _ => object(json, |key, json| Ok(json.next_str().map(|value| found.push((key, value.into())))?))?,
    }
    Ok(found)
}
