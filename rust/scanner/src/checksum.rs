//! Every byte of a file, in one pass: its SHA-256 and, if it is a zip, the CRC of each member.

use std::io::{self, BufReader, Read};

use sha2::{Digest, Sha256};

use crate::text::Text;
use crate::zip::{SIGNATURE, Zip};
use crate::{Error, Result, Source};

pub struct Checksum {
    pub sha256: String,
    /// The members that fail their CRC.
    pub corrupt: Vec<Text>,
}

pub fn checksum(source: &Source) -> Result<Checksum> {
    let zip = match (source.peek(0, 4)?.as_ref() == SIGNATURE).then(|| Zip::new(source)) {
        Some(Err(error @ Error::Unreadable(_))) => return Err(error),
        zip => zip.and_then(Result::ok),
    };
    let hashed = Hashed { bytes: source.sequential(), hasher: Sha256::new() };
    let mut bytes = BufReader::with_capacity(source.size().min(128 << 10) as usize, hashed);
    let mut corrupt = Vec::new();
    if let Some(zip) = zip {
        corrupt.extend(zip.corrupt_entries(&mut bytes)?.into_iter().map(|number| zip.entries()[number].name.clone()));
    }
    io::copy(&mut bytes, &mut io::sink()).map_err(|error| Error::from_reader(error, "the file"))?;
    Ok(Checksum { sha256: format!("{:x}", bytes.into_inner().hasher.finalize()), corrupt })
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
