//! What the strings of an app's native library tell of the runtimes in it. `checks/runtimes/apps.py` reads them.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use memchr::memmem;
use regex::bytes::Regex;

use crate::settings::Settings;
use crate::{Result, Source};

const CHUNK: u64 = 1 << 20;
/// Longer than any name.
const OVERLAP: u64 = 256;
const MOST_NAMES: usize = 50_000;

/// A framework, a string that all of its builds hold, and the names to keep. A linker may store a string as the end of
/// a longer one, so only a name's end is sure.
static RUNTIMES: LazyLock<[(&str, &str, Regex); 4]> = LazyLock::new(|| {
    [
        ("executorch", "executorch", r"(\w+::[\w.]+|[A-Z][A-Za-z]+Backend|XNN[A-Z]\w+)\x00"),
        ("torch", "__torch__.torch.classes", r"aten::\w+|\d\.\d+\.\d+(a0)?\x00"),
        ("onnxruntime", "OrtGetApiBase", r"VERS_[\d.]+\x00"),
        ("litert", "Didn't find op for builtin opcode", r"[A-Z][A-Z\d_]+\x00"),
    ]
    .map(|(name, sign, names)| (name, sign, Regex::new(&format!("(?-u){names}")).expect("the pattern is valid")))
});

pub fn is_app(path: &str) -> bool {
    path.rsplit_once('.').is_some_and(|(_, end)| ["apk", "aab", "aar"].iter().any(|it| end.eq_ignore_ascii_case(it)))
}

/// For each framework in it, `runtime:NAME` with the names, parted by spaces.
pub fn read(library: &Source) -> Result<Settings> {
    let chunks = || (0..library.size()).step_by(CHUNK as usize).map(|start| library.peek(start, CHUNK + OVERLAP));
    let mut is_linked = [false; 4];
    for chunk in chunks() {
        let chunk = chunk?;
        for (found, (_, sign, _)) in is_linked.iter_mut().zip(RUNTIMES.iter()) {
            *found = *found || memmem::find(&chunk, sign.as_bytes()).is_some();
        }
    }
    let mut settings = Settings::default();
    for ((framework, _, pattern), _) in RUNTIMES.iter().zip(is_linked).filter(|(_, found)| *found) {
        let mut names = BTreeSet::new();
        for chunk in chunks() {
            let chunk = chunk?;
            let whole =
                pattern.find_iter(&chunk).filter(|it| it.start() < CHUNK as usize && it.len() < OVERLAP as usize);
            names.extend(whole.map(|it| String::from_utf8_lossy(it.as_bytes()).trim_end_matches('\0').to_owned()));
            if names.len() > MOST_NAMES {
                names.clear(); // with no names, the library counts as one that cannot be judged
                break;
            }
        }
        settings.push((format!("runtime:{framework}").into(), Vec::from_iter(names).join(" ").into()));
    }
    Ok(settings)
}
