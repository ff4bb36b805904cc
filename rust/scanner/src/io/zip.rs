//! Zip and zip64, by the central directory: torch leaves the sizes and CRCs of local headers at zero.

use std::cell::RefCell;
use std::io::{self, BufRead, BufReader, Read};

use flate2::bufread::DeflateDecoder;
use libdeflater::{Crc, Decompressor};
use rawzip::time::{UtcDateTime, ZipDateTimeKind};
use rawzip::{CompressionMethod, ErrorKind, ZipArchive, ZipArchiveEntryWayfinder, ZipLocator};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::error::{damaged, refused, truncated};
use crate::io::source::pour;
use crate::rows::model::Member;
use crate::text::{Text, escape};
use crate::{Error, Result, Source, limits, memory};

pub const SIGNATURE: &[u8] = b"PK\x03\x04";
const LOCAL_HEADER_SIZE: usize = 30;
/// The end record, and the longest comment that can follow it.
const END_SEARCH: u64 = 22 + u16::MAX as u64;
const LARGEST_DIRECTORY_READ: u64 = 4 << 20;
/// Larger deflated members are expanded only as far as they are read.
const INFLATED_AT_ONCE: u64 = 4 << 20;
const INFLATED_AT_A_GLANCE: u64 = 32 << 10;

pub struct Zip {
    archive: ZipArchive<Source>,
    entries: Vec<Entry>,
}

#[derive(Clone)]
pub struct Entry {
    pub name: Text,
    pub size: u64,
    pub compressed_size: u64,
    pub crc32: u32,
    pub is_link: bool,
    time: ZipDateTimeKind,
    header_offset: u64,
    method: CompressionMethod,
    encrypted: bool,
    wayfinder: ZipArchiveEntryWayfinder,
}

impl Zip {
    pub fn new(source: &Source) -> Result<Self> {
        let locator = ZipLocator::new().max_search_space(END_SEARCH);
        let archive = (locator.locate_in_reader(source.clone(), &mut [0; 512], source.size()))
            .map_err(|(_, error)| explain(error, "the zip's directory"))?;
        if archive.entries_hint() > limits::ZIP_MEMBERS {
            return Err(too_many_members());
        }
        let directory_size = archive.eocd_offset().saturating_sub(archive.directory_offset());
        memory::reserve(archive.entries_hint().min(directory_size / 46) * size_of::<Entry>() as u64)?;
        let mut buffer = vec![0; directory_size.clamp(64, LARGEST_DIRECTORY_READ) as usize];
        let mut entries = Vec::with_capacity(archive.entries_hint().min(directory_size / 46) as usize);
        let mut first_offset = u64::MAX;
        let mut records = archive.entries(&mut buffer);
        while let Some(record) = records.next_entry().map_err(|error| explain(error, "the zip's directory"))? {
            let entry = Entry {
                name: escape(record.file_path().as_bytes()).as_ref().into(),
                size: record.uncompressed_size_hint(),
                compressed_size: record.compressed_size_hint(),
                crc32: record.crc32(),
                is_link: record.mode().is_symlink(),
                time: record.last_modified(),
                header_offset: record.local_header_offset(),
                method: record.compression_method(),
                encrypted: record.flags().is_encrypted(),
                wayfinder: record.wayfinder(),
            };
            if record.local_header_offset().saturating_add(entry.compressed_size) > archive.directory_offset() {
                return Err(damaged!("the zip's member {} runs past the end of its data", entry.name));
            }
            if entries.len() as u64 == limits::ZIP_MEMBERS {
                return Err(too_many_members());
            }
            first_offset = first_offset.min(record.local_header_offset());
            entries.push(entry);
        }
        // Without zip64, the count of a huge directory wraps around.
        if (entries.len() as u64) < archive.entries_hint() {
            return Err(damaged!("the zip's directory lists {} of {} members", entries.len(), archive.entries_hint()));
        }
        // What is left of a cut file may end with a whole zip that was stored inside it.
        if first_offset != 0 && source.peek(0, 4)?.as_ref() == SIGNATURE {
            return Err(no_directory());
        }
        Ok(Self { archive, entries })
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub fn source(&self) -> &Source {
        self.archive.get_ref()
    }

    /// A stored member in place, or a deflated one expanded.
    pub fn open(&self, entry: &Entry) -> Result<Source> {
        self.open_entry(entry, INFLATED_AT_ONCE)
    }

    /// For a member of which only the first bytes may be wanted.
    pub fn open_lazily(&self, entry: &Entry) -> Result<Source> {
        self.open_entry(entry, INFLATED_AT_A_GLANCE)
    }

    fn open_entry(&self, entry: &Entry, inflated_at_once: u64) -> Result<Source> {
        if entry.encrypted {
            return Err(Error::Unsupported("it is encrypted".into()));
        }
        let located = self.archive.get_entry(entry.wayfinder).map_err(|error| explain(error, "its zip header"))?;
        let stored = self.source().slice(located.compressed_data_range().0, entry.compressed_size)?;
        match entry.method {
            CompressionMethod::STORE if entry.size == entry.compressed_size => Ok(stored),
            CompressionMethod::STORE => Err(damaged!("the zip gives two sizes for it")),
            CompressionMethod::DEFLATE if entry.size.max(stored.size()) <= inflated_at_once => {
                inflate(&stored.read_all()?, entry.size as usize).map(Source::from)
            }
            CompressionMethod::DEFLATE => {
                let compressed = BufReader::with_capacity(32 << 10, stored.reader());
                Source::from_stream(DeflateDecoder::new(compressed), entry.size)
            }
            other => Err(Error::Unsupported(format!("it is compressed by {other}, and only deflate is read"))),
        }
    }

    /// The numbers of the entries that fail their CRC. `bytes` are the zip's own, and are read once, front to back.
    /// `visit(name, block)` is shown the content.
    pub fn corrupt_entries(&self, bytes: &mut impl BufRead, visit: &mut impl FnMut(&str, &[u8])) -> Result<Vec<usize>> {
        let mut checked: Vec<_> = self.entries.iter().enumerate().filter(|(_, entry)| entry.can_be_checked()).collect();
        checked.sort_unstable_by_key(|(_, entry)| entry.header_offset);
        let (mut rest, mut corrupt) = (bytes.take(u64::MAX), Vec::new());
        for (number, entry) in checked {
            let gap = entry.header_offset.checked_sub(u64::MAX - rest.limit());
            // A fault of the source comes wrapped. Any other is the decompressor's.
            match gap.map(|gap| entry.matches_crc(&mut rest, gap, visit).map_err(io::Error::downcast::<Error>)) {
                Some(Ok(true)) => {}
                Some(Err(Ok(error))) => return Err(error),
                _ => corrupt.extend(entry.real_crc32().map(|_| number)),
            }
        }
        Ok(corrupt)
    }

    /// Equal for zips whose members have equal names, sizes and CRCs, in any order and under any top folder.
    pub fn fingerprint(&self, top_folder: &str) -> Option<u64> {
        self.entries.iter().filter(|entry| !entry.is_folder()).try_fold(0u64, |sum, entry| {
            let name = entry.name.strip_prefix(top_folder).unwrap_or(&entry.name);
            let seed = entry.size.rotate_left(32) ^ u64::from(entry.real_crc32()?);
            Some(sum.wrapping_add(xxh3_64_with_seed(name.as_bytes(), seed)))
        })
    }
}

impl Entry {
    pub fn is_folder(&self) -> bool {
        self.name.ends_with('/')
    }

    pub fn is_compressed(&self) -> bool {
        self.method != CompressionMethod::STORE
    }

    /// torch can be told to write zeros in place of CRCs, and such a file is sound.
    pub fn real_crc32(&self) -> Option<u32> {
        (self.crc32 != 0 || self.size == 0).then_some(self.crc32)
    }

    /// Hold the whole content against the CRC.
    pub fn verify(&self, content: &[u8]) -> Result<()> {
        match self.real_crc32() {
            Some(expected) if expected != libdeflater::crc32(content) => {
                Err(Error::BadChecksum("its bytes fail their CRC".into()))
            }
            _ => Ok(()),
        }
    }

    /// In seconds since 1970. A time with no zone is taken as UTC, so that every machine gives the same.
    pub fn modified(&self) -> i64 {
        let at = &self.time;
        UtcDateTime::from_components(at.year(), at.month(), at.day(), at.hour(), at.minute(), at.second(), 0)
            .map_or(0, |time| time.to_unix())
    }

    fn can_be_checked(&self) -> bool {
        let is_readable = matches!(self.method, CompressionMethod::STORE | CompressionMethod::DEFLATE);
        is_readable
            && !self.encrypted
            && self.size != 0
            && self.size <= limits::INFLATED_BYTES.max(self.compressed_size)
    }

    /// The local header comes `gap` bytes into the stream.
    fn matches_crc(&self, bytes: &mut impl BufRead, gap: u64, visit: &mut impl FnMut(&str, &[u8])) -> io::Result<bool> {
        let mut header = [0; LOCAL_HEADER_SIZE];
        pour(bytes, gap, |_| {})?;
        bytes.read_exact(&mut header)?;
        let (name, extra) = name_and_extra_lengths(&header);
        pour(bytes, (name + extra) as u64, |_| {})?;
        let (mut stored, mut crc) = (bytes.take(self.compressed_size), Crc::new());
        let add = |block: &[u8]| {
            crc.update(block);
            visit(&self.name, block);
        };
        let size = match self.method {
            CompressionMethod::STORE => pour(&mut stored, self.size + 1, add)?,
            _ => pour(&mut BufReader::new(DeflateDecoder::new(stored)), self.size + 1, add)?,
        };
        Ok(header.starts_with(SIGNATURE) && size == self.size && crc.sum() == self.crc32)
    }

    pub fn member(&self, name: &str) -> Member {
        Member { name: name.into(), size_bytes: self.size, compressed_bytes: self.compressed_size, crc32: self.crc32 }
    }
}

/// The first local header, which still speaks when the directory is lost.
pub struct FirstMember<'a> {
    pub name: &'a [u8],
    pub extra: &'a [u8],
    pub content: &'a [u8],
}

impl<'a> FirstMember<'a> {
    pub fn parse(head: &'a [u8]) -> Option<Self> {
        let (header, rest) = head.split_first_chunk::<LOCAL_HEADER_SIZE>()?;
        let (name_length, extra_length) = name_and_extra_lengths(header);
        let (name, rest) = rest.split_at_checked(name_length)?;
        let (extra, content) = rest.split_at(extra_length.min(rest.len()));
        header.starts_with(SIGNATURE).then_some(Self { name, extra, content })
    }
}

fn name_and_extra_lengths(header: &[u8; LOCAL_HEADER_SIZE]) -> (usize, usize) {
    let length = |at: usize| usize::from(u16::from_le_bytes([header[at], header[at + 1]]));
    (length(26), length(28))
}

/// libdeflate takes only whole buffers, and is much quicker than zlib on the small members of TorchScript.
fn inflate(compressed: &[u8], size: usize) -> Result<Vec<u8>> {
    thread_local!(static INFLATER: RefCell<Decompressor> = RefCell::new(Decompressor::new()));
    // Room to spare keeps it on its fast path to the last byte.
    let mut content = vec![0; size + 320];
    if INFLATER.with_borrow_mut(|inflater| inflater.deflate_decompress(compressed, &mut content)) != Ok(size) {
        return Err(damaged!("its compressed data is corrupt"));
    }
    content.truncate(size);
    Ok(content)
}

fn explain(error: rawzip::Error, what: &str) -> Error {
    match error.into_kind() {
        ErrorKind::IO(error) => Error::from_reader(error, what),
        ErrorKind::MissingEndOfCentralDirectory => no_directory(),
        _ => damaged!("{what} is truncated or corrupt"),
    }
}

fn no_directory() -> Error {
    truncated!("the zip has no central directory: the file is truncated")
}

fn too_many_members() -> Error {
    refused!("the zip has more than {} members", limits::ZIP_MEMBERS)
}
