//! Any pickle, legacy stream or tar. Read from memory and through a moving window, it must give the same verdict.

#![no_main]

use scanner::pickle::Pickle;
use scanner::{Source, scan};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let in_memory = Source::from(data.to_vec());
    let windowed = Source::new(in_memory.clone(), in_memory.size(), 16);
    let verdict = |pickle: Pickle| (pickle.root().map(|_| pickle.size), pickle.globals().len());
    assert_eq!(verdict(Pickle::read(&in_memory)), verdict(Pickle::read(&windowed)));
    let _ = scan(&in_memory, "model.pkl");
});
