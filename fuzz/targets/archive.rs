//! Any tar, zip or compressed stream, and the readers that step over protobuf fields and GGUF strings.

#![no_main]

use scanner::io::archive::Archive;
use scanner::io::skim::{self, Rule};
use scanner::{Source, scan};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let source = Source::from(data.to_vec());
    let _ = scan(&source, "model.joblib");
    for kind in ["zip", "tar", "tar.gz"] {
        if let Ok(archive) = Archive::new(&source, kind, 0) {
            for member in archive.candidates() {
                let _ = archive.open(member).and_then(|content| content.peek(0, 1 << 16).map(drop));
            }
        }
    }
    let rules =
        vec![(1, Rule::Message(0)), (5, Rule::Message(0)), (7, Rule::Message(0)), (8, Rule::Keep), (9, Rule::Size)];
    let _ = skim::protobuf(&source, &[rules], 0);
    let _ = skim::strings(&source, 1000, 8, false);
});
