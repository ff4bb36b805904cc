//! What to make of content of no known format, going by the file's name.

use memchr::memchr_iter;

use super::magic::{HEAD_BYTES, LFS_POINTER};
use crate::error::damaged;
use crate::formats::{Trust, has_archive_suffix, has_suffix, trust, uncompressed};
use crate::io::zip::Zip;
use crate::torch::archive::Archive;
use crate::{Error, Result, Source};

/// What servers and proxies say when they do not give a file.
const REFUSALS: &str = "error,not found,no such,nosuch,denied,forbidden,unauthori,authenticat,invalid,expired,\
    restricted,too many requests,rate limit,quota,bad gateway,bad request,unavailable,timeout,time-out,timed out,\
    redirect,moved permanently,does not exist,log in,sign in";
/// An empty pickle under any other name is taken for a cache that nothing has filled yet.
const MODEL_WORDS: &str = "model,weight,checkpoint,ckpt,param,classifier,regressor,estimator,pipeline,clf";

/// The fault of a file that stands where a model was expected; None if it is just another file.
pub fn fault(source: &Source, head: &[u8], name: &str) -> Result<Option<Error>> {
    let trust = trust(name);
    if trust.is_none() && !has_archive_suffix(name) {
        return Ok(None);
    }
    let is_zero = |bytes: &[u8]| bytes.iter().all(|&byte| byte == 0);
    let placeholder = |cause: &str| Some(Error::Placeholder(cause.into()));
    Ok(if head.starts_with(LFS_POINTER) {
        Some(Error::LfsPointer("a Git LFS pointer stands in place of the model: run `git lfs pull`".into()))
    } else if let Some(what) = stand_in(head, source.size(), name, trust) {
        placeholder(&format!("{what} stands in place of the model: its download failed"))
    } else if trust < Some(Trust::Possible) {
        None
    } else if head.is_empty() {
        let is_cache = has_suffix(name, &["pkl", "pickle"]) && !has_any(&name.to_lowercase(), MODEL_WORDS);
        placeholder("the file is empty").filter(|_| !is_cache)
    } else if is_zero(head) && is_zero(&source.peek(source.size().saturating_sub(HEAD_BYTES), HEAD_BYTES)?) {
        placeholder("the file holds zeros, as an unfinished download leaves it")
    } else if trust == Some(Trust::Certain) {
        Some(damaged!("the file has a model's suffix, but starts like no known format"))
    } else if Zip::new(source).is_ok_and(|zip| Archive::find(&zip, true).is_some()) {
        Some(damaged!("a torch zip whose first bytes are corrupt"))
    } else {
        None
    })
}

/// The text that a failed download has left. The less a name promises, the more its text must look like a refusal.
fn stand_in(head: &[u8], size: u64, name: &str, trust: Option<Trust>) -> Option<&'static str> {
    if head.iter().any(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace()) {
        return None;
    }
    let text = String::from_utf8_lossy(head).to_lowercase();
    let text = text.trim_start_matches('\u{feff}').trim_start();
    let starts = |starts: &[&str]| starts.iter().any(|start| text.starts_with(start));
    let (is_expected, is_short) = (trust >= Some(Trust::Possible), size <= 4 * HEAD_BYTES);
    let refuses = has_any(text, REFUSALS);
    // Python keeps search paths and imports in .pth files, and Zope its page templates in .pt files.
    let is_path_file =
        has_suffix(name, &["pth"]) && (starts(&["import ", "#", "/", "."]) || !text.trim().contains(' '));
    if starts(&["/annex/objects/", "# xet version"]) {
        Some("a git-annex or Xet pointer")
    } else if has_suffix(name, &["pt"]) && has_any(text, " tal:,<tal:, metal:,<metal:,xml.zope.org") {
        None
    } else if starts(&["<"]) && has_any(text, "<!doctype html,<html") {
        Some("a web page")
    } else if starts(&["<?xml", "<error"]) && (is_expected || (is_short && refuses)) {
        Some("a server's XML")
    } else if starts(&["{"]) && is_short && (refuses || (is_expected && text.contains("\":"))) {
        Some("a server's JSON")
    } else if size < HEAD_BYTES && !is_path_file {
        // No rule would look at other text in `model.bin`.
        let is_weights = is_expected && has_suffix(uncompressed(name), &["bin"]) && !text.is_empty();
        (refuses || is_weights).then_some("a server's error text")
    } else {
        None
    }
}

fn has_any(text: &str, phrases: &str) -> bool {
    phrases.split(',').any(|phrase| text.contains(phrase))
}

/// Whether a binary file has a carriage return before each line feed, which by chance one in 256 has.
pub fn has_converted_line_ends(source: &Source) -> bool {
    let Ok(bytes) = source.peek(0, 8 * HEAD_BYTES) else { return false };
    let mut feeds = memchr_iter(b'\n', &bytes);
    bytes.contains(&0) && feeds.clone().count() >= 2 && feeds.all(|at| bytes[..at].ends_with(b"\r"))
}

/// The kind of an archive that is known, but has no reader. It must not pass for a file with no model in it.
pub fn unopened_archive(head: &[u8]) -> Option<&'static str> {
    match head {
        [b'7', b'z', 0xbc, 0xaf, 0x27, 0x1c, ..] => Some("7z"),
        [b'R', b'a', b'r', b'!', 0x1a, 0x07, ..] => Some("rar"),
        _ => None,
    }
}
