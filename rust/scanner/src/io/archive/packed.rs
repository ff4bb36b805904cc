//! Random access to the members of a compressed tar, in bounded memory and disk.
//!
//! The listing pass keeps small members, and both ends of large ones, in one nameless temporary file. That serves most
//! readers. Any other byte is had by running the decompressor again.

use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::{Arc, Mutex};

use tempfile::SpooledTempFile;

use super::tar::{cut_short, explain};
use crate::error::refused;
use crate::io::compressed::Codec;
use crate::io::source::{lock, no_room};
use crate::{Device, Error, Result, Source, limits};

const KEPT_END: u64 = 8 << 20;
const KEPT_IN_ALL: u64 = 4 << 30;
const KEPT_IN_MEMORY: usize = 16 << 20;

pub struct Packed {
    compressed: Compressed,
    /// The whole tar. Its size is not known.
    expanded: Source,
    kept: Arc<Mutex<SpooledTempFile>>,
    kept_bytes: u64,
}

impl Packed {
    pub fn new(source: &Source) -> Result<Self> {
        let codec = Codec::of(&source.peek(0, 32)?).ok_or_else(Error::changed_while_read)?;
        let compressed = Compressed { source: source.clone(), codec };
        let cursor = Cursor { compressed: compressed.clone(), running: None };
        let kept = Arc::new(Mutex::new(SpooledTempFile::new(KEPT_IN_MEMORY)));
        Ok(Self { compressed, expanded: Source::new(Mutex::new(cursor), u64::MAX, 0), kept, kept_bytes: 0 })
    }

    pub fn stream(&self) -> Result<impl Read + use<>> {
        Ok(io::BufReader::with_capacity(256 << 10, self.compressed.start()?))
    }

    /// Consumes `content`, which lies at `offset` in the tar.
    pub fn member(&mut self, content: &mut impl Read, offset: u64, size: u64, is_wanted: bool) -> Result<Ends> {
        let keeps = is_wanted && self.kept_bytes < KEPT_IN_ALL;
        let head = if keeps { size.min(KEPT_END) } else { 0 };
        let tail = if keeps { (size - head).min(KEPT_END) } else { 0 };
        let start = self.kept_bytes;
        self.keep(content, head)?;
        skip(content, size - head - tail)?;
        self.keep(content, tail)?;
        Ok(Ends { kept: self.kept.clone(), start, head, tail, whole: self.expanded.slice(offset, size)? })
    }

    fn keep(&mut self, content: &mut impl Read, size: u64) -> Result<()> {
        let mut bytes = vec![0; size as usize];
        content.read_exact(&mut bytes).map_err(explain)?;
        self.kept_bytes += size;
        lock(&self.kept).write_all(&bytes).map_err(no_room)
    }
}

fn skip(stream: &mut impl Read, size: u64) -> Result<()> {
    let skipped = io::copy(&mut stream.take(size), &mut io::sink()).map_err(explain)?;
    if skipped == size { Ok(()) } else { Err(cut_short()) }
}

#[derive(Clone)]
struct Compressed {
    source: Source,
    codec: Codec,
}

impl Compressed {
    fn start(&self) -> Result<Expansion> {
        let limit = limits::INFLATED_BYTES.max(self.source.size().saturating_mul(limits::TAR_EXPANSION));
        Ok(Expansion { stream: self.codec.decode(self.source.sequential()).map_err(explain)?, position: 0, limit })
    }
}

struct Expansion {
    stream: Box<dyn Read + Send>,
    position: u64,
    limit: u64,
}

impl Read for Expansion {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.position > self.limit {
            return Err(io::Error::other(refused!("it expands to more than {} GiB", self.limit >> 30)));
        }
        self.stream.read(buffer).inspect(|size| self.position += *size as u64)
    }
}

/// Going forward skips, and going back starts again.
struct Cursor {
    compressed: Compressed,
    running: Option<Expansion>,
}

impl Device for Mutex<Cursor> {
    fn fill(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        let mut cursor = lock(self);
        let running = cursor.running.take().filter(|running| running.position <= offset);
        let mut running = running.map_or_else(|| cursor.compressed.start(), Ok)?;
        let gap = offset - running.position;
        skip(&mut running, gap)?;
        running.read_exact(buffer).map_err(explain)?;
        cursor.running = Some(running);
        Ok(())
    }
}

/// A member whose first `head` and last `tail` bytes were kept, one after the other from `start`.
#[derive(Clone)]
pub struct Ends {
    kept: Arc<Mutex<SpooledTempFile>>,
    start: u64,
    head: u64,
    tail: u64,
    whole: Source,
}

impl Ends {
    pub fn is_whole(&self) -> bool {
        self.head + self.tail == self.whole.size()
    }

    /// What is read between the ends goes to a temporary file, which lasts as long as this source.
    pub fn open(&self) -> Source {
        let (whole, size) = (self.whole.clone(), self.whole.size());
        let spooled = Source::deferred(size, move || Source::from_stream(whole.reader(), size));
        Source::new(Self { whole: spooled, ..self.clone() }, size, 0)
    }
}

impl Device for Ends {
    fn fill(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        let gap = self.whole.size() - self.head - self.tail;
        let place = match offset {
            _ if gap == 0 || offset + buffer.len() as u64 <= self.head => offset,
            _ if offset >= self.head + gap => offset - gap,
            _ => return self.whole.fill(buffer, offset),
        };
        let mut kept = lock(&self.kept);
        kept.seek(SeekFrom::Start(self.start + place))?;
        Ok(kept.read_exact(buffer)?)
    }
}
