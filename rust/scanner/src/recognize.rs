//! Which format a file is, by its content.

use crate::names::{has_model_suffix, has_models_only_suffix, has_suffix};
use crate::pickle::Pickle;
use crate::torch::{legacy, tar};
use crate::zip::SIGNATURE;
use crate::{Result, Source, plain};

/// Enough for every test below.
pub const HEAD_BYTES: u64 = 1024;
/// Block 0 of a Paddle program: index 0, parent -1.
const PADDLE_FIRST_BLOCK: &[u8] = b"\x08\x00\x10\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01";

pub enum Kind {
    Zip,
    Legacy,
    LegacyTar,
    Pickle(Box<Pickle>),
    /// A format and its framework, for a Python decoder to confirm and read.
    Nominated(&'static str, &'static str),
    /// It holds other files, or one compressed file.
    Container(&'static str),
    Unknown,
}

pub fn recognize(source: &Source, head: &[u8], name: &str) -> Kind {
    match head {
        _ if head.starts_with(SIGNATURE) => Kind::Zip,
        [_, _, _, _, b'P', b'T', b'M', b'F', ..] if has_root(source, head) => {
            Kind::Nominated("torch_lite_flatbuffer", "torch")
        }
        [_, _, _, _, a, b, b'0'..=b'9', b'0'..=b'9', ..]
            if has_root(source, head) && matches!(&[*a, *b], b"ET" | b"FT" | b"BP") =>
        {
            let format = match a {
                b'E' => "executorch_pte",
                b'F' => "executorch_ptd",
                _ => "executorch_bundled",
            };
            Kind::Nominated(format, "executorch")
        }
        _ if legacy::starts(head) => Kind::Legacy,
        _ if head.get(257..262) == Some(b"ustar") => {
            if tar::is_checkpoint(source) {
                Kind::LegacyTar
            } else {
                Kind::Container("tar")
            }
        }
        _ if is_paddle_program(head) => Kind::Nominated("paddle_program", "paddle"),
        _ if is_paddle_pir(head) => Kind::Nominated("paddle_pir", "paddle"),
        _ if is_paddle_lite(source, head, name) => Kind::Nominated("paddle_lite", "paddle"),
        _ => plain::recognize(source, head, name).map_or(Kind::Unknown, |pickle| Kind::Pickle(pickle.into())),
    }
}

/// Why a file that is no model should have been one, going by its name.
pub fn disappointment(source: &Source, head: &[u8], name: &str) -> Result<Option<&'static str>> {
    let is_zero = |bytes: &[u8]| bytes.iter().all(|&byte| byte == 0);
    let starts_as =
        |tag: &[u8]| head.trim_ascii_start().get(..tag.len()).is_some_and(|it| it.eq_ignore_ascii_case(tag));
    Ok(if !has_model_suffix(name) {
        None
    } else if head.is_empty() {
        Some("the file is empty")
    } else if head.starts_with(b"version https://git-lfs") {
        Some("a Git LFS pointer stands in place of the model: run `git lfs pull`")
    } else if is_zero(head) && is_zero(&source.peek(source.size().saturating_sub(HEAD_BYTES), HEAD_BYTES)?) {
        Some("the file holds zeros, as an unfinished download leaves it")
    } else if starts_as(b"<!doctype html") || starts_as(b"<html") || starts_as(b"<?xml") {
        Some("a web page stands in place of the model: its download failed")
    } else if has_models_only_suffix(name) {
        Some("the file has a model's suffix, but starts like no known format")
    } else {
        None
    })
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
        && [&b"\"base_code\""[..], b"\"magic\"", b"\"pir\""]
            .iter()
            .all(|word| memchr::memmem::find(head, word).is_some())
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
        && match has_suffix(name, &["nb"]) {
            true => !version.is_empty() && program_size < 1 << 32,
            false => fits && (is_release || is_commit),
        }
}
