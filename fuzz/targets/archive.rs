//! Any tar, zip or compressed stream, and the reader that steps over protobuf fields.

#![no_main]

use scanner::io::archive::Archive;
use scanner::io::skim::{self, Field, Kind};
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
    let kinds = [(1, Kind::Int64), (4, Kind::Float), (7, Kind::Message(0)), (8, Kind::String), (9, Kind::Span)];
    let fields = kinds.map(|(number, kind)| Field { number, kind, is_repeated: true, is_short: false });
    let _ = skim::protobuf(&source, &[fields.into()], 0);
});
