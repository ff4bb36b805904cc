//! The first bytes of formats that have no magic number: TensorFlow's, OpenVINO's and the boosted trees'.

use memchr::memmem;

use crate::formats::{self, Format};
use crate::{Result, Source};

const TABLE_MAGIC: [u8; 8] = 0xdb47_7524_8b80_fb57_u64.to_le_bytes();

pub fn recognize(source: &Source, head: &[u8], name: &str) -> Result<Option<&'static Format>> {
    Ok(Some(match head {
        [0x0a, ..] if is_graph_def(head).is_some() => &formats::GRAPH_DEF,
        _ if is_openvino(head) => &formats::OPENVINO,
        _ if is_xgboost(head) => &formats::XGBOOST,
        _ if head.starts_with(b"tree\nversion=v") || head.starts_with(b"tree\r\nversion=v") => &formats::LIGHTGBM,
        // A tensor as `paddle.save` writes it with `use_binary_format`. A file of zeros is none.
        [0, 0, 0, 0, rest @ ..]
            if (formats::PADDLE_CHECKPOINT.names(name) || name.ends_with(".pdtensor"))
                && rest.iter().take(32).any(|&byte| byte != 0) =>
        {
            &formats::PADDLE_TENSOR
        }
        _ if is_tensorflow_checkpoint(source, head, name)? => &formats::TF_CHECKPOINT,
        _ => return Ok(None),
    }))
}

/// A node that has a name, an operator, and then an input, a device or an attribute, or else is followed by a node.
fn is_graph_def(head: &[u8]) -> Option<()> {
    let (name, rest) = short_field(after_varint(&head[1..])?, 0x0a)?;
    let (operator, rest) = short_field(rest, 0x12)?;
    let is_operator = operator.first()?.is_ascii_uppercase()
        && operator.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_');
    let goes_on = matches!(rest, [0x1a | 0x22 | 0x2a, ..]) || operator == b"NoOp";
    (is_operator && goes_on && name.iter().all(u8::is_ascii_graphic)).then_some(())
}

/// A protobuf field of less than 16 KiB, and what follows it.
fn short_field(bytes: &[u8], tag: u8) -> Option<(&[u8], &[u8])> {
    match bytes.strip_prefix(&[tag])? {
        [size @ 1..0x80, rest @ ..] => rest.split_at_checked((*size).into()),
        [low @ 0x80..=0xff, high @ 0..0x80, rest @ ..] => {
            rest.split_at_checked(usize::from(low & 0x7f) | usize::from(*high) << 7)
        }
        _ => None,
    }
}

fn is_openvino(head: &[u8]) -> bool {
    head.strip_prefix(b"\xef\xbb\xbf").unwrap_or(head).starts_with(b"<")
        && ["<net ", "<layers>", "<layer "].iter().all(|tag| memmem::find(head, tag.as_bytes()).is_some())
}

/// JSON or UBJSON, whose keys are sorted. `save_config` writes a `learner` too, without `attributes`.
fn is_xgboost(head: &[u8]) -> bool {
    if head.starts_with(b"{") {
        let letters = head.iter().take(96).filter(|byte| byte.is_ascii_lowercase());
        return letters.take(17).eq(b"learnerattributes");
    }
    // The old binary format: 136 bytes of numbers, and the names of the objective and the booster after their lengths.
    let Some([length, 0, 0, 0, 0, 0, 0, 0, rest @ ..]) = head.strip_prefix(b"binf").unwrap_or(head).get(136..) else {
        return false;
    };
    let booster = rest.get(usize::from(*length) + 8..).unwrap_or_default();
    ["gbtree", "gblinear", "dart"].iter().any(|name| booster.starts_with(name.as_bytes()))
}

/// A sorted table: `NAME.index`, or in version 1 the checkpoint itself. Its first entry has an empty key.
fn is_tensorflow_checkpoint(source: &Source, head: &[u8], name: &str) -> Result<bool> {
    if !name.ends_with(".index") {
        // The entry's size, and in it a list of variables.
        let first_variable = || after_varint(after_varint(head.strip_prefix(b"\0\0")?)?.strip_prefix(b"\x0a")?);
        return Ok(name.contains("ckpt") && first_variable().is_some_and(|rest| rest.starts_with(b"\x0a")));
    }
    // A SavedModel reads its own. The footer tells one whose first block is compressed.
    Ok(name != "variables.index"
        && (matches!(head, [0, 0, _, 0x08, ..]) || source.peek(source.size().saturating_sub(8), 8)?[..] == TABLE_MAGIC))
}

fn after_varint(bytes: &[u8]) -> Option<&[u8]> {
    bytes.iter().take(5).position(|byte| byte & 0x80 == 0).map(|last| &bytes[last + 1..])
}
