//! Every byte of a file, in one pass: its SHA-256, and the CRCs of a zip's members.

use std::io::{self, BufReader, Read};

use sha2::{Digest, Sha256};

use crate::io::source::pour;
use crate::io::zip::{SIGNATURE, Zip};
use crate::text::Text;
use crate::{Error, Result, Source};

pub struct Checksum {
    pub sha256: String,
    /// The members that fail their CRC.
    pub corrupt: Vec<Text>,
}

/// `visit(member, block)` is shown the content of each member of a zip in turn, or with "" that of any other file.
pub fn checksum(source: &Source, mut visit: impl FnMut(&str, &[u8])) -> Result<Checksum> {
    let zip = match (source.peek(0, 4)?.as_ref() == SIGNATURE).then(|| Zip::new(source)) {
        Some(Err(error @ Error::Unreadable(_))) => return Err(error),
        zip => zip.and_then(Result::ok),
    };
    let mut bytes =
        BufReader::with_capacity(source.block_size(), Hashed { bytes: source.reader(), hasher: Sha256::new() });
    let mut corrupt = Vec::new();
    if let Some(zip) = &zip {
        let numbers = zip.corrupt_entries(&mut bytes, &mut visit)?;
        corrupt.extend(numbers.into_iter().map(|number| zip.entries()[number].name.clone()));
    }
    let rest = |block: &[u8]| {
        if zip.is_none() {
            visit("", block);
        }
    };
    pour(&mut bytes, u64::MAX, rest).map_err(|error| Error::from_reader(error, "the file"))?;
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
