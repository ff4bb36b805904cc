//! Names as the tables spell them: UTF-8, with any other byte written `\xNN`.

use std::borrow::Cow;
use std::ffi::OsString;
use std::fmt::Write;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

pub type Text = compact_str::CompactString;

/// A backslash that would read as an escape is itself escaped, so that [`unescape`] gives the same bytes back.
#[inline]
pub fn escape(bytes: &[u8]) -> Cow<'_, str> {
    // Names are too short for a call of memchr to pay.
    if !bytes.iter().fold(false, |found, &byte| found | (byte == b'\\'))
        && let Ok(text) = str::from_utf8(bytes)
    {
        return Cow::Borrowed(text);
    }
    Cow::Owned(escape_each(bytes))
}

#[cold]
fn escape_each(bytes: &[u8]) -> String {
    let mut escaped = String::with_capacity(bytes.len() + 8);
    for chunk in bytes.utf8_chunks() {
        for (at, character) in chunk.valid().char_indices() {
            match escaped_byte(&chunk.valid().as_bytes()[at..]) {
                Some(_) => escaped.push_str(r"\x5c"),
                None => escaped.push(character),
            }
        }
        for byte in chunk.invalid() {
            let _ = write!(escaped, r"\x{byte:02x}");
        }
    }
    escaped
}

pub fn unescape(text: &str) -> Vec<u8> {
    let mut rest = text.as_bytes();
    if !rest.contains(&b'\\') {
        return rest.into();
    }
    let mut bytes = Vec::with_capacity(rest.len() + 1);
    while let Some(&first) = rest.first() {
        let (byte, length) = escaped_byte(rest).map_or((first, 1), |byte| (byte, 4));
        bytes.push(byte);
        rest = &rest[length..];
    }
    bytes
}

pub fn to_path(text: &str) -> PathBuf {
    OsString::from_vec(unescape(text)).into()
}

fn escaped_byte(text: &[u8]) -> Option<u8> {
    let [b'\\', b'x', high, low, ..] = *text else { return None };
    Some((char::from(high).to_digit(16)? * 16 + char::from(low).to_digit(16)?) as u8)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escaping_is_reversible() {
        let cases: [(&[u8], &str); 5] = [
            ("modèle.pt".as_bytes(), "modèle.pt"),
            (b"mod\xe8le.pt", r"mod\xe8le.pt"),
            (br"mod\xe8le.pt", r"mod\x5cxe8le.pt"),
            (br"a\b", r"a\b"),
            (b"\\\xff", r"\\xff"),
        ];
        for (bytes, text) in cases {
            assert_eq!(escape(bytes), text);
            assert_eq!(unescape(text), bytes);
        }
    }
}
