//! What to make of content of no known format, going by the file's name.

use super::magic::{HEAD_BYTES, LFS_POINTER};
use crate::error::damaged;
use crate::formats::{Trust, has_archive_suffix, has_tar_suffix, trust};
use crate::io::zip::Zip;
use crate::torch::archive::Archive;
use crate::{Error, Result, Source};

/// The fault of a file that stands where a model was expected; None if it is just another file.
pub fn fault(source: &Source, head: &[u8], name: &str) -> Result<Option<Error>> {
    let trust = trust(name);
    let is_zero = |bytes: &[u8]| bytes.iter().all(|&byte| byte == 0);
    let starts_as =
        |tag: &[u8]| head.trim_ascii_start().get(..tag.len()).is_some_and(|it| it.eq_ignore_ascii_case(tag));
    Ok(if head.starts_with(LFS_POINTER) && (trust.is_some() || has_archive_suffix(name)) {
        Some(Error::LfsPointer("a Git LFS pointer stands in place of the model: run `git lfs pull`".into()))
    } else if trust < Some(Trust::Possible) {
        None
    } else if head.is_empty() {
        Some(Error::Placeholder("the file is empty".into()))
    } else if is_zero(head) && is_zero(&source.peek(source.size().saturating_sub(HEAD_BYTES), HEAD_BYTES)?) {
        Some(Error::Placeholder("the file holds zeros, as an unfinished download leaves it".into()))
    } else if starts_as(b"<!doctype html") || starts_as(b"<html") || starts_as(b"<?xml") {
        Some(Error::Placeholder("a web page stands in place of the model: its download failed".into()))
    } else if trust == Some(Trust::Certain) {
        Some(damaged!("the file has a model's suffix, but starts like no known format"))
    } else if Zip::new(source).is_ok_and(|zip| Archive::find(&zip, true).is_some()) {
        Some(damaged!("a torch zip whose first bytes are garbled"))
    } else {
        None
    })
}

/// The kind of an archive that is known, but has no reader. It must not pass for a file with no model in it.
pub fn unopened_archive(head: &[u8], name: &str) -> Option<&'static str> {
    match head {
        [b'7', b'z', 0xbc, 0xaf, 0x27, 0x1c, ..] => Some("7z"),
        [b'R', b'a', b'r', b'!', 0x1a, 0x07, ..] => Some("rar"),
        [0x28, 0xb5, 0x2f, 0xfd, ..] if has_tar_suffix(name) => Some("tar.zst"),
        _ => None,
    }
}
