//! Formats that are a header and then plain tensors.

mod cursor;
mod ggml;
mod gguf;
mod json;
mod safetensors;
mod shards;

pub(super) use shards::Index;

use super::folder::Folder;
use super::{Facts, File, Host, guarded};
use crate::formats::{GGML, GGUF, SAFETENSORS, SHARD_INDEX};
use crate::io::compressed::expand;
use crate::rows::model::{Shape, Tensor};
use crate::text::Text;
use crate::{Model, Result, Source};

const LONGEST_NOTE: usize = 256;
const MOST_NOTES: usize = 1000;

/// None for a format that is left to a decoder.
pub(super) fn read(file: &File, nominated: &Model, host: &dyn Host) -> Option<Result<Facts>> {
    let format =
        [SAFETENSORS, GGUF, GGML, SHARD_INDEX].into_iter().find(|it| nominated.format.as_deref() == Some(it.name))?;
    let mut model =
        Model { compression: nominated.compression.clone(), metadata: nominated.metadata.clone(), ..format.model() };
    Some(Folder::of(file, host).and_then(|mut folder| {
        let source = if model.compression.is_some() { guarded(|| expand(&file.source))? } else { file.source.clone() };
        let mut offsets = Vec::new();
        let is_model = fill(&source, file.name(), folder.as_mut(), &mut model, &mut offsets);
        let facts = match is_model {
            Ok(is_model) => Facts { model: is_model.then_some(model), offsets, ..Facts::default() },
            Err(error) => model.failed(error).into(),
        };
        match folder {
            Some(folder) => folder.finish(facts),
            None => Ok(facts),
        }
    }))
}

/// Whether the file is a model. Companions are read outside `guarded`, since that may wait for another thread.
fn fill(
    source: &Source,
    name: &str,
    folder: Option<&mut Folder>,
    model: &mut Model,
    offsets: &mut Vec<u64>,
) -> Result<bool> {
    let is = |format: &str| model.format.as_deref() == Some(format);
    if is(SHARD_INDEX.name) {
        return shards::read_index(source, name, folder, model).map(|()| false);
    } else if is(SAFETENSORS.name) {
        let coverage = guarded(|| safetensors::read(source, model))?;
        // The file's own fault comes first, but must not keep it from claiming its index.
        let companions = folder.map_or(Ok(()), |folder| shards::check_against_index(name, folder, model));
        *offsets = coverage?;
        companions?;
    } else if is(GGUF.name) {
        *offsets = guarded(|| gguf::read(source, model))?;
        folder.map_or(Ok(()), |folder| shards::check_numbering(name, folder, model))?;
    } else {
        guarded(|| ggml::read(source, model))?;
    }
    Ok(true)
}

/// Note what a writer said of its model. A long text, such as a template or a picture, is content and no fact.
fn add_property(model: &mut Model, key: &str, value: &str) {
    let is_short = |text: &str| text.chars().nth(LONGEST_NOTE).is_none();
    if !value.is_empty() && is_short(key) && is_short(value) && model.metadata.len() < MOST_NOTES {
        model.note(key, value);
    }
}

fn tensor(name: Text, dtype: Text, shape: Shape, size_bytes: Option<i64>) -> Tensor {
    Tensor { name: Some(name), dtype: Some(dtype), shape: Some(shape), size_bytes, ..Tensor::default() }
}

/// Too large a number stays too large.
fn elements(shape: &[i64]) -> i128 {
    shape.iter().fold(1, |count, &size| count.saturating_mul(size.into()))
}

/// `1,234,567`.
fn grouped(number: impl ToString) -> String {
    let mut text = number.to_string();
    let first = 1 + usize::from(text.starts_with('-'));
    (first..text.len().saturating_sub(2)).rev().step_by(3).for_each(|at| text.insert(at, ','));
    text
}

fn cut_short(needed: i128, present: i128) -> crate::Error {
    crate::error::truncated!(
        "truncated: its tensors need {} bytes, and it has {}",
        grouped(needed),
        grouped(present.max(0))
    )
}
