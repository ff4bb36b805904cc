//! Every byte of a file, in one pass: its SHA-256, and the CRCs of a zip's members or of a plain file's tensors.

use std::io::{self, BufRead, BufReader, Read};

use libdeflater::Crc;
use sha2::{Digest, Sha256};

use crate::io::source::pour;
use crate::io::zip::{SIGNATURE, Zip};
use crate::text::Text;
use crate::{Error, Result, Source};

pub struct Checksum {
    pub sha256: String,
    /// The members that fail their CRC.
    pub corrupt: Vec<Text>,
    /// Of each extent; 0 for one that overlaps the one before it.
    pub crcs: Vec<u32>,
}

/// `extents` are offsets and sizes, in order, in a file that is no zip.
pub fn checksum(source: &Source, extents: &[(u64, u64)]) -> Result<Checksum> {
    let zip = match (source.peek(0, 4)?.as_ref() == SIGNATURE).then(|| Zip::new(source)) {
        Some(Err(error @ Error::Unreadable(_))) => return Err(error),
        zip => zip.and_then(Result::ok),
    };
    let mut bytes =
        BufReader::with_capacity(source.block_size(), Hashed { bytes: source.reader(), hasher: Sha256::new() });
    let explain = |error| Error::from_reader(error, "the file");
    let (mut corrupt, mut crcs) = (Vec::new(), Vec::new());
    if let Some(zip) = zip {
        corrupt.extend(zip.corrupt_entries(&mut bytes)?.into_iter().map(|number| zip.entries()[number].name.clone()));
    } else {
        crcs = crcs_of(&mut bytes, extents).map_err(explain)?;
    }
    pour(&mut bytes, u64::MAX, |_| {}).map_err(explain)?;
    Ok(Checksum { sha256: format!("{:x}", bytes.into_inner().hasher.finalize()), corrupt, crcs })
}

fn crcs_of(bytes: &mut impl BufRead, extents: &[(u64, u64)]) -> io::Result<Vec<u32>> {
    let mut position = 0;
    let crc_of = |&(offset, size): &(u64, u64)| {
        let mut crc = Crc::new();
        if let Some(gap) = offset.checked_sub(position) {
            position += pour(bytes, gap, |_| {})?;
            position += pour(bytes, size, |block| crc.update(block))?;
        }
        Ok(crc.sum())
    };
    extents.iter().map(crc_of).collect()
}

struct Hashed<R> {
    bytes: R,
    hasher: Sha256,
}

impl<R: Read> Read for Hashed<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.bytes.read(buffer).inspect(|&size| self.hasher.update(&buffer[..size]))
    }
}
