//! The formats before GGUF. Only the loader knows a file's header, so tensors are listed for LLaMA and Whisper alone.

use super::cursor::Cursor;
use super::gguf::block_type;
use super::{elements, tensor};
use crate::error::truncated;
use crate::rows::model::{Shape, Tensor};
use crate::rows::totals::UNKNOWN;
use crate::{Model, Result, Source, limits, memory};

/// Several times the largest vocabulary of these formats.
const MOST_TOKENS: u64 = 1 << 24;

pub fn read(source: &Source, model: &mut Model) -> Result<()> {
    let mut input = Cursor::new(source);
    let layout: String = input.text(4)?.chars().rev().collect();
    let version = if layout == "ggml" { 0 } else { input.number(4)? };
    model.format_version = Some(version.to_string().into());
    model.note("layout", &layout);
    model.tensor_count = Some(UNKNOWN);
    // whisper.cpp still writes `ggml`, and rwkv.cpp `ggmf` from version 100.
    let mut is_outdated = (1..100).contains(&version);
    let [vocabulary, width, _, heads, _, head_width, _] = input.words()?;
    if layout != "ggla" && version < 100 && width > 0 && width == heads * head_width {
        model.note("general.architecture", "llama");
        is_outdated = true;
        skip_tokens(&mut input, vocabulary, if version > 0 { 4 } else { 0 })?;
        add_tensors(&mut input, model, if layout == "ggjt" { 32 } else { 1 }, version < 3)?;
    } else if layout == "ggml" {
        let [.., mels, file_type, filter_rows, filter_columns] = input.words::<6>()?;
        if mels == filter_rows && matches!(mels, 80 | 128) {
            model.note("general.architecture", "whisper");
            input.skip(4 * filter_rows * filter_columns)?;
            let vocabulary = input.number(4)?;
            skip_tokens(&mut input, vocabulary, 0)?;
            add_tensors(&mut input, model, 1, file_type < 2000)?;
        }
    }
    if is_outdated {
        model.note(
            "outdated",
            &format!("it is in the {layout} format from before GGUF, which llama.cpp no longer loads"),
        );
    }
    Ok(())
}

fn skip_tokens(input: &mut Cursor, count: u64, score_bytes: u64) -> Result<()> {
    if count > MOST_TOKENS {
        return Err(input.cut_short());
    }
    (0..count).try_for_each(|_| input.number(4).and_then(|size| input.skip(size + score_bytes)))
}

/// Forks varied the header and the types, so what is no tensor leaves the totals unknown, and is no fault.
fn add_tensors(input: &mut Cursor, model: &mut Model, alignment: u64, has_float32_scales: bool) -> Result<()> {
    let mut tensors = Vec::new();
    while input.position() < input.size {
        let [rank, name_size, kind] = input.words()?;
        let fits = (1..=4).contains(&rank) && (1..256).contains(&name_size) && tensors.len() < limits::TENSORS;
        let Some((dtype, block_elements, block_bytes)) = block_type(kind).filter(|_| fits) else { return Ok(()) };
        let shape: Shape = (0..rank).map(|_| input.number(4).map(|size| size as i64)).collect::<Result<_>>()?;
        let name = input.text(name_size)?;
        let block_bytes = match dtype {
            "q4_0" | "q8_0" if has_float32_scales => block_bytes + 2,
            "q4_1" if has_float32_scales => block_bytes + 4,
            _ => block_bytes,
        };
        let size = (elements(&shape) / block_elements).saturating_mul(block_bytes);
        let start = input.position().next_multiple_of(alignment);
        if size > i128::from(input.size) - i128::from(start) {
            return Err(truncated!("truncated: it ends within the tensor {name}"));
        }
        input.skip(start + size as u64 - input.position())?;
        memory::reserve((tensors.len() * 2 * size_of::<Tensor>()) as u64)?;
        let storage = Some(format!("@{start}").into());
        tensors.push(Tensor { storage, ..tensor(name, dtype.into(), shape, Some(size as i64)) });
    }
    (model.tensors, model.tensor_count) = (tensors, None);
    Ok(())
}
