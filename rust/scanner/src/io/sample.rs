//! A hash of a few blocks, which tells new weights from old where size and mtime cannot.

use xxhash_rust::xxh3::xxh3_64_with_seed;

const SAMPLES: u64 = 4;
const SAMPLE_BYTES: u64 = 2048;

pub fn hash_blocks(size: u64, fill: impl Fn(&mut [u8], u64) -> Option<()>) -> Option<u64> {
    let mut block = [0; SAMPLE_BYTES as usize];
    (1..=SAMPLES).try_fold(0, |hash, number| {
        let end = (u128::from(size) * u128::from(number) / u128::from(SAMPLES)) as u64;
        let block = &mut block[..end.min(SAMPLE_BYTES) as usize];
        fill(block, end - block.len() as u64)?;
        Some(xxh3_64_with_seed(block, hash))
    })
}
