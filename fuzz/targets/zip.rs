//! Any zip: its directory, each member, and the torch readers behind them.

#![no_main]

use scanner::io::zip::Zip;
use scanner::{Source, scan};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let mut data = data.to_vec();
    // A CRC of zero is not checked, so mutated members reach their readers.
    for at in 0..data.len().saturating_sub(20) {
        if data[at..].starts_with(b"PK\x01\x02") {
            data[at + 16..at + 20].fill(0);
        }
    }
    let source = Source::from(data);
    let _ = scan(&source, "model.pt");
    if let Ok(zip) = Zip::new(&source) {
        for entry in zip.entries().iter().take(100) {
            let _ = zip.open(entry).and_then(|member| member.peek(0, 1 << 16).map(drop));
        }
    }
});
