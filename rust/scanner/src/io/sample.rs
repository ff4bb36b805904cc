//! A hash of a few blocks, which tells new weights from old where size and mtime cannot.

use std::fs::File;

use xxhash_rust::xxh3::xxh3_64_with_seed;

const SAMPLES: u64 = 4;
const SAMPLE_BYTES: u64 = 2048;

pub fn hash_blocks(size: u64, fill: impl Fn(&mut [u8], u64) -> Option<()>) -> Option<u64> {
    let mut block = [0; SAMPLE_BYTES as usize];
    ends(size).try_fold(0, |hash, end| {
        let block = &mut block[..end.min(SAMPLE_BYTES) as usize];
        fill(block, end - block.len() as u64)?;
        Some(xxh3_64_with_seed(block, hash))
    })
}

fn ends(size: u64) -> impl Iterator<Item = u64> {
    (1..=SAMPLES).map(move |number| (u128::from(size) * u128::from(number) / u128::from(SAMPLES)) as u64)
}

/// Have the kernel fetch nothing around the blocks, since its read-ahead may be megabytes, and from a slow disk all at once.
#[cfg(target_os = "linux")]
pub fn prefetch(file: &File, size: u64, is_slow: bool) {
    use rustix::fs::{Advice, fadvise};
    let _ = fadvise(file, 0, None, Advice::Random);
    for end in ends(size).filter(|_| is_slow) {
        let _ = fadvise(file, end.saturating_sub(SAMPLE_BYTES), SAMPLE_BYTES.try_into().ok(), Advice::WillNeed);
    }
}

#[cfg(not(target_os = "linux"))]
pub fn prefetch(_: &File, _: u64, _: bool) {}
