//! Whether a file is a pickle, and of which kind.

use crate::Source;
use crate::error::Status;
use crate::formats::{Format, PADDLE_DISTRIBUTED, TORCH_DISTRIBUTED};
use crate::pickle::plain::starts_with_protocol;
use crate::pickle::{Global, Pickle, Value};

/// Chance does not take other files this far.
const CONVINCING_OPCODES: usize = 12;
const LEGACY_MAGIC: &[u8] = b"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
const LEGACY_MAGIC_AS_TEXT: &[u8] = b"L119547037146038801333356L";

/// The first pickle of a file, unless the file only happens to start like one.
pub fn recognize(source: &Source, head: &[u8], expected: bool) -> Option<Pickle> {
    let numbered = starts_with_protocol(head);
    if !(numbered || expected || b"(]})c".contains(head.first()?)) {
        return None;
    }
    let pickle = Pickle::read(source);
    let calls = !pickle.objects().is_empty();
    let convincing = match pickle.root() {
        Err(error) if error.status() == Status::Unreadable => true,
        Err(_) if numbered => expected || pickle.opcodes >= CONVINCING_OPCODES,
        Err(_) => expected && (calls || pickle.opcodes >= CONVINCING_OPCODES),
        Ok(_) if numbered => true,
        // Protocols 0 and 1 have no magic, and text such as "cat\ndog\n." is well formed in them.
        Ok(Value::Object(_) | Value::Dict(_) | Value::List(_) | Value::Tuple(_)) if pickle.size == source.size() => {
            true
        }
        Ok(_) => calls,
    };
    convincing.then_some(pickle)
}

/// The format of the distributed checkpoint whose `.metadata` this is.
pub fn distributed_checkpoint(pickle: &Pickle) -> Option<&'static Format> {
    let class = pickle.globals().first().map(Global::path)?;
    match class.strip_suffix(".metadata.Metadata")?.split_once(".distributed.")? {
        ("torch", module) if module.ends_with("checkpoint") => Some(&TORCH_DISTRIBUTED),
        ("paddle", _) => Some(&PADDLE_DISTRIBUTED),
        _ => None,
    }
}

/// What `torch.save` wrote before 1.6.
pub fn is_legacy_checkpoint(head: &[u8]) -> bool {
    match head {
        [0x80, _, 0x95, _, _, _, _, _, _, _, _, rest @ ..] | [0x80, _, rest @ ..] => rest.starts_with(LEGACY_MAGIC),
        _ => head.starts_with(LEGACY_MAGIC_AS_TEXT),
    }
}
