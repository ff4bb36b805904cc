//! Which format a file is, by its content.

use super::{others, pickle};
use crate::error::Status;
use crate::formats::{self, Format, has_archive_suffix, has_model_suffix, has_tar_suffix, uncompressed};
use crate::io::compressed::Codec;
use crate::io::skim::{BYTES, Cursor, VARINT};
use crate::io::zip::{SIGNATURE, Zip};
use crate::pickle::Pickle;
use crate::torch::tar;
use crate::{Error, Result, Source};

/// Enough for every test below.
pub const HEAD_BYTES: u64 = 1024;
pub const LFS_POINTER: &[u8] = b"version https://git-lfs";
/// Block 0 of a Paddle program: index 0, parent -1.
const PADDLE_FIRST_BLOCK: &[u8] = b"\x08\x00\x10\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01";
const HDF5_SIGNATURE: &[u8] = b"\x89HDF\r\n\x1a\n";
/// What the safetensors library accepts.
const LARGEST_SAFETENSORS_HEADER: u64 = 100_000_000;

pub enum Kind {
    Zip,
    Legacy,
    LegacyTar,
    Pickle(Box<Pickle>),
    /// A compressed model.
    Compressed(Codec),
    /// It breaks off before it shows what it holds.
    Broken(Error),
    /// For a Python decoder to confirm and read.
    Nominated(&'static Format),
    /// It holds other files.
    Container(&'static str),
    Unknown,
}

pub fn recognize(source: &Source, head: &[u8], name: &str) -> Kind {
    match head {
        // Several zips end to end, which only the checkpoint's `.metadata` can tell apart.
        _ if formats::TORCH_DISTRIBUTED.names(name) && !head.starts_with(LFS_POINTER) => {
            Kind::Nominated(&formats::DISTRIBUTED_SHARD)
        }
        _ if head.starts_with(SIGNATURE) => Kind::Zip,
        [b'G', b'G', b'U', b'F', _, 0, 0, _, ..] => Kind::Nominated(&formats::GGUF),
        [b'l' | b'f', b'm', b'g', b'g', ..] | [b't', b'j', b'g', b'g', ..] | [b'a', b'l', b'g', b'g', ..]
            if head.contains(&0) =>
        {
            Kind::Nominated(&formats::GGML)
        }
        [_, _, _, _, b'O', b'R', b'T', b'M', ..] if has_root(source, head) => Kind::Nominated(&formats::ORT),
        [_, _, _, _, b'T', b'F', b'L', b'3', ..] if has_root(source, head) => Kind::Nominated(&formats::TFLITE),
        _ if is_safetensors(source, head, name) => Kind::Nominated(&formats::SAFETENSORS),
        _ if is_hdf5_model(head, name) => Kind::Nominated(&formats::HDF5),
        [_, _, _, _, b'P', b'T', b'M', b'F', ..] if has_root(source, head) => {
            Kind::Nominated(&formats::TORCH_LITE_FLATBUFFER)
        }
        [_, _, _, _, a, b, b'0'..=b'9', b'0'..=b'9', ..]
            if has_root(source, head) && matches!(&[*a, *b], b"ET" | b"FT" | b"BP") =>
        {
            Kind::Nominated(match a {
                b'E' => &formats::EXECUTORCH_PTE,
                b'F' => &formats::EXECUTORCH_PTD,
                _ => &formats::EXECUTORCH_BUNDLED,
            })
        }
        _ if pickle::is_legacy_checkpoint(head) => Kind::Legacy,
        _ if is_tar(head) => {
            if tar::is_checkpoint(source) {
                Kind::LegacyTar
            } else {
                Kind::Container("tar")
            }
        }
        _ if is_paddle_program(head) => Kind::Nominated(&formats::PADDLE_PROGRAM),
        _ if is_paddle_pir(head) => Kind::Nominated(&formats::PADDLE_PIR),
        _ if is_paddle_lite(source, head, name) => Kind::Nominated(&formats::PADDLE_LITE),
        _ if is_shard_index(head, name) => Kind::Nominated(&formats::SHARD_INDEX),
        _ if is_compiled_coreml(head, name) => Kind::Nominated(&formats::COREML),
        [0x08, 1, 0x12, ..] if name == "saved_model.pb" => Kind::Nominated(&formats::SAVED_MODEL),
        [0x08, 1..=64, ..] => match by_protobuf_fields(source) {
            Err(error) if error.status() == Status::Unreadable => Kind::Broken(error),
            kind => kind.unwrap_or(Kind::Unknown),
        },
        _ => match (others::recognize(source, head, name), Codec::of(head)) {
            (Err(error), _) => Kind::Broken(error),
            (Ok(Some(format)), _) => Kind::Nominated(format),
            (_, Some(codec)) => by_compressed_content(source, codec, name),
            // A launcher script or a signature may come before a zip, which is read from its end.
            _ if (has_archive_suffix(name) || formats::KERAS.names(name))
                && !has_tar_suffix(name)
                && Zip::new(source).is_ok() =>
            {
                Kind::Zip
            }
            _ => pickle::recognize(source, head, has_model_suffix(name))
                .map_or(Kind::Unknown, |pickle| Kind::Pickle(pickle.into())),
        },
    }
}

/// Only the first bytes are expanded, so that a compressed log or data set costs little.
fn by_compressed_content(source: &Source, codec: Codec, name: &str) -> Kind {
    let (head, fault) = codec.head(source, HEAD_BYTES);
    // Compression within compression might never end.
    let is_model = || {
        Codec::of(&head).is_none()
            && (has_model_suffix(name)
                || pickle::recognize(&head.clone().into(), &head, true).is_some()
                || matches!(recognize(&head.clone().into(), &head, uncompressed(name)), Kind::Nominated(_)))
    };
    match (codec.tar_kind(), fault) {
        (_, Some(error)) if error.status() == Status::Unreadable => Kind::Broken(error),
        (Some(kind), _) if is_tar(&head) => Kind::Container(kind),
        (Some(kind), Some(_)) if has_tar_suffix(name) && !has_model_suffix(name) => Kind::Container(kind),
        _ if is_model() => Kind::Compressed(codec),
        _ => Kind::Unknown,
    }
}

/// ONNX and Core ML have no magic. Both start with a version, and differ in the fields that follow it.
fn by_protobuf_fields(source: &Source) -> Result<Kind> {
    let (mut input, end) = (Cursor::new(source, 256), source.size());
    for _ in 0..64 {
        let (tag, value) = (input.varint(end)?, input.varint(end)?);
        match (tag >> 3, tag & 7) {
            // The graph starts with a node, its name, an initializer, its description, an input or an output.
            (7, BYTES) if matches!(input.byte(end)?, 0x0a | 0x12 | 0x2a | 0x52 | 0x5a | 0x62) => {
                return Ok(Kind::Nominated(&formats::ONNX));
            }
            (200..=3000, BYTES) if value >= end - input.position => return Ok(Kind::Nominated(&formats::COREML)),
            (2..=4 | 6 | 8 | 14, BYTES) => input.skip(value, end)?,
            (1 | 5 | 10, VARINT) => {}
            _ => break,
        }
    }
    Ok(Kind::Unknown)
}

/// The first tars had no magic, only the sum of the header's bytes, in octal, counting its own field as spaces.
fn is_tar(head: &[u8]) -> bool {
    let has_sum = |header: &[u8; 512]| {
        let stated = str::from_utf8(&header[148..156]).ok()?.trim_matches([' ', '\0']);
        let others = header[..148].iter().chain(&header[156..]).map(|&byte| u32::from(byte));
        (u32::from_str_radix(stated, 8).ok()? == others.sum::<u32>() + 8 * 32).then_some(())
    };
    head.get(257..262) == Some(b"ustar") || head.first_chunk().and_then(has_sum).is_some()
}

fn contains(head: &[u8], word: &str) -> bool {
    memchr::memmem::find(head, word.as_bytes()).is_some()
}

/// `u64 size | JSON`. Other formats start so too, but do not speak of `data_offsets`.
fn is_safetensors(source: &Source, head: &[u8], name: &str) -> bool {
    let Some((&size, json)) = head.split_first_chunk() else { return false };
    let (size, json) = (u64::from_le_bytes(size), json.trim_ascii_start());
    (2..=LARGEST_SAFETENSORS_HEADER).contains(&size)
        && json.starts_with(b"{")
        && (formats::SAFETENSORS.names(name)
            || contains(json, "\"data_offsets\"")
            || contains(json, "\"__metadata__\"")
            || (json.starts_with(b"{}") && 8 + size == source.size()))
}

/// NetCDF, AnnData and many instruments write HDF5 too, under suffixes of their own.
fn is_hdf5_model(head: &[u8], name: &str) -> bool {
    let keras_words = ["keras_version", "model_weights", "layer_names"];
    head.starts_with(HDF5_SIGNATURE)
        && (has_model_suffix(name) || !name.contains('.') || keras_words.iter().any(|word| contains(head, word)))
}

/// `model.safetensors.index.json`, or with a variant, `pytorch_model.bin.index.fp16.json`.
fn is_shard_index(head: &[u8], name: &str) -> bool {
    head.starts_with(b"{")
        && name.ends_with(".json")
        && (name.contains(".safetensors.index.") || name.contains(".bin.index."))
}

/// The network in a `.mlmodelc` folder, which is how an app ships its models.
fn is_compiled_coreml(head: &[u8], name: &str) -> bool {
    (name == "model.mil" && head.starts_with(b"program(")) || (name == "model.espresso.net" && head.starts_with(b"{"))
}

/// A flatbuffer starts with the offset of its root table. Text with the same identifier by chance does not.
fn has_root(source: &Source, head: &[u8]) -> bool {
    head.first_chunk().is_some_and(|&offset| u64::from(u32::from_le_bytes(offset)) < source.size().max(1 << 16))
}

fn is_paddle_program(head: &[u8]) -> bool {
    let [0x0a, rest @ ..] = head else { return false };
    let length_bytes = rest.iter().take(5).position(|byte| byte & 0x80 == 0);
    length_bytes.is_some_and(|last| rest[last + 1..].starts_with(PADDLE_FIRST_BLOCK))
}

fn is_paddle_pir(head: &[u8]) -> bool {
    let head = &head[..head.len().min(256)];
    head.strip_prefix(b"\xef\xbb\xbf").unwrap_or(head).trim_ascii_start().starts_with(b"{")
        && ["\"base_code\"", "\"magic\"", "\"pir\""].iter().all(|word| contains(head, word))
}

/// `u16 layout | char[16] version | u64 program size`
fn is_paddle_lite(source: &Source, head: &[u8], name: &str) -> bool {
    let Some((&[0..=2, 0, ref version @ ..], rest)) = head.split_first_chunk::<18>() else { return false };
    let Some(program_size) = rest.first_chunk().map(|&size| u64::from_le_bytes(size)) else { return false };
    let version = version.split(|&byte| byte == 0).next().unwrap_or_default();
    let is_release = matches!(version, [b'v', b'0'..=b'9', ..] | [b'0'..=b'9', b'.', b'0'..=b'9', ..]);
    let is_commit = version.len() >= 7 && version.iter().all(u8::is_ascii_hexdigit);
    let fits = (1..source.size()).contains(&program_size);
    version.iter().all(u8::is_ascii_graphic)
        && match formats::PADDLE_LITE.names(name) {
            true => !version.is_empty() && program_size < 1 << 32,
            false => fits && (is_release || is_commit),
        }
}
