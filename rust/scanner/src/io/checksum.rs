//! Every byte of a file, in one pass: its SHA-256, and the CRCs of a zip's members or of a plain file's tensors.

use std::io::{self, BufReader, Read};

use flate2::CrcWriter;
use sha2::{Digest, Sha256};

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
    let hashed = Hashed { bytes: source.sequential(), hasher: Sha256::new() };
    let mut bytes = BufReader::with_capacity(source.size().min(128 << 10) as usize, hashed);
    let explain = |error| Error::from_reader(error, "the file");
    let (mut corrupt, mut crcs) = (Vec::new(), Vec::new());
    if let Some(zip) = zip {
        corrupt.extend(zip.corrupt_entries(&mut bytes)?.into_iter().map(|number| zip.entries()[number].name.clone()));
    } else {
        crcs = crcs_of(&mut bytes, extents).map_err(explain)?;
    }
    io::copy(&mut bytes, &mut io::sink()).map_err(explain)?;
    Ok(Checksum { sha256: format!("{:x}", bytes.into_inner().hasher.finalize()), corrupt, crcs })
}

fn crcs_of(bytes: &mut impl Read, extents: &[(u64, u64)]) -> io::Result<Vec<u32>> {
    let mut position = 0;
    let crc_of = |&(offset, size): &(u64, u64)| {
        let mut crc = CrcWriter::new(io::sink());
        if let Some(gap) = offset.checked_sub(position) {
            position += io::copy(&mut bytes.take(gap), &mut io::sink())?;
            position += io::copy(&mut bytes.take(size), &mut crc)?;
        }
        Ok(crc.crc().sum())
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
