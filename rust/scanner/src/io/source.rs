//! One way to get bytes: "n at this offset", from a file, a buffer, a stream or a range of another source.
//!
//! Files are read with `pread`, never mapped: a mapped file that is cut kills the process.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::fs::{File, Metadata};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use rustix::fs::{Mode, OFlags};
use tempfile::SpooledTempFile;

use crate::error::{Status, refused, truncated};
use crate::{Error, Result, limits, memory};

/// Up to this size, one read of a whole file is cheaper than several of its parts.
const SMALL_FILE: u64 = 128 << 10;
const FILE_READ_AHEAD: usize = 8 << 10;
const CACHED_BLOCKS: usize = 8;
const LARGEST_CACHED_READ: usize = 1 << 20;
const LARGEST_READ_AHEAD: usize = 4 << 20;
/// A distant source's first reads take the full read-ahead: they fetch a file's two ends, where most formats keep facts.
const GENEROUS_READS: usize = 4;
const SEQUENTIAL_READ: u64 = 4 << 20;
const LARGEST_SPOOL_IN_MEMORY: usize = 32 << 20;
/// A model may have more files than the process has descriptors.
const MOST_FILES_KEPT_OPEN: usize = 128;

/// Where bytes come from. It is never asked for any past the size of its [`Source`].
pub trait Device: Send + Sync {
    fn fill(&self, buffer: &mut [u8], offset: u64) -> Result<()>;
}

#[derive(Clone)]
pub struct Source {
    store: Arc<Store>,
    start: u64,
    size: u64,
}

enum Store {
    Memory(Vec<u8>),
    Device(Cache),
}

impl Source {
    /// Each read of the device takes `read_ahead` bytes more than it must, and keeps them.
    pub fn new(device: impl Device + 'static, size: u64, read_ahead: usize) -> Self {
        Cache::new(device, size, read_ahead).into()
    }

    /// For a device whose every read is a round trip: the read-ahead follows the way in which it is read.
    pub fn distant(device: impl Device + 'static, size: u64, read_ahead: usize) -> Self {
        Cache { pace: Some(Mutex::default()), ..Cache::new(device, size, read_ahead) }.into()
    }

    pub fn open(path: &Path) -> Result<Self> {
        let (file, metadata) = open_file(path)?;
        let (size, file) = (metadata.len(), (OPEN_FILES.fetch_add(1, Relaxed) < MOST_FILES_KEPT_OPEN).then_some(file));
        Ok(Self::new(NamedFile { path: path.into(), metadata, file }, size, FILE_READ_AHEAD))
    }

    pub(crate) fn from_file(file: Arc<File>, size: u64) -> Self {
        Self::new(file, size, FILE_READ_AHEAD)
    }

    /// For a file that is sure to be read: a small one goes straight into memory, past the cache and its copies.
    pub(crate) fn load_file(file: Arc<File>, size: u64) -> Result<Self> {
        if !(1..=SMALL_FILE).contains(&size) {
            return Ok(Self::from_file(file, size));
        }
        let mut bytes = Vec::with_capacity(size as usize);
        match rustix::io::pread(&file, rustix::buffer::spare_capacity(&mut bytes), 0) {
            Ok(read) if read as u64 == size => Ok(bytes.into()),
            _ => Self::from_file(file, size).preload(),
        }
    }

    /// A stream of `size` bytes, such as a decompressor. It is run once, and only as far as it is read.
    pub fn from_stream(stream: impl Read + Send + 'static, size: u64) -> Result<Self> {
        if size > limits::INFLATED_BYTES {
            return Err(refused!("it expands to {size} bytes; the limit is {} GiB", limits::INFLATED_BYTES >> 30));
        }
        let spool = Spool { stream, copy: SpooledTempFile::new(LARGEST_SPOOL_IN_MEMORY), failure: None };
        Ok(Self::new(Mutex::new(spool), size, FILE_READ_AHEAD))
    }

    /// A source that is opened when it is first read.
    pub fn deferred(size: u64, open: impl Fn() -> Result<Self> + Send + Sync + 'static) -> Self {
        Self::new(Deferred { open, opened: OnceLock::new() }, size, 0)
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    /// Of its first byte, among all the slices of one source.
    pub(crate) fn position(&self) -> u64 {
        self.start
    }

    /// Reads fail once `stop` is set.
    pub fn stopping_on(self, stop: &Arc<AtomicBool>) -> Self {
        self.cache().map(|cache| cache.stop.get_or_init(|| stop.clone()));
        self
    }

    /// Reads fail once those of `other` do.
    pub fn stopping_with(self, other: &Self) -> Self {
        other.cache().and_then(|cache| cache.stop.get()).into_iter().fold(self, Self::stopping_on)
    }

    /// Why the system first refused a read, if it did.
    pub fn fault(&self) -> Option<Error> {
        self.cache()?.fault.get().cloned()
    }

    pub fn is_distant(&self) -> bool {
        self.cache().is_some_and(|cache| cache.pace.is_some())
    }

    fn cache(&self) -> Option<&Cache> {
        match &*self.store {
            Store::Memory(_) => None,
            Store::Device(cache) => Some(cache),
        }
    }

    pub fn slice(&self, offset: u64, size: u64) -> Result<Self> {
        self.check(offset, size)?;
        Ok(Self { store: self.store.clone(), start: self.start + offset, size })
    }

    pub fn skip(&self, offset: u64) -> Result<Self> {
        self.slice(offset, self.size.saturating_sub(offset))
    }

    pub fn read(&self, offset: u64, size: u64) -> Result<Cow<'_, [u8]>> {
        self.check(offset, size)?;
        if size > limits::READ_BYTES {
            return Err(refused!("it needs {size} bytes in memory; the limit is {} MiB", limits::READ_BYTES >> 20));
        }
        if let Some(bytes) = self.in_memory() {
            return Ok(Cow::Borrowed(&bytes[offset as usize..][..size as usize]));
        }
        memory::reserve(size)?;
        let mut buffer = vec![0; size as usize];
        self.fill(&mut buffer, offset)?;
        Ok(Cow::Owned(buffer))
    }

    pub fn read_all(&self) -> Result<Cow<'_, [u8]>> {
        self.read(0, self.size)
    }

    /// At most `size` bytes: fewer at the end.
    pub fn peek(&self, offset: u64, size: u64) -> Result<Cow<'_, [u8]>> {
        self.read(offset, size.min(self.size.saturating_sub(offset)))
    }

    pub fn in_memory(&self) -> Option<&[u8]> {
        match &*self.store {
            Store::Memory(bytes) => Some(&bytes[self.start as usize..][..self.size as usize]),
            Store::Device(_) => None,
        }
    }

    /// The same bytes, held in memory if they are few.
    pub fn preload(&self) -> Result<Self> {
        if self.size > SMALL_FILE || self.in_memory().is_some() {
            return Ok(self.clone());
        }
        Ok(self.read_all()?.into_owned().into())
    }

    pub fn reader(&self) -> Reader {
        Reader { source: self.clone(), position: 0 }
    }

    /// For reading from start to end, in few large reads.
    pub fn sequential(&self) -> BufReader<Reader> {
        BufReader::with_capacity(self.block_size(), self.reader())
    }

    pub(crate) fn block_size(&self) -> usize {
        self.size.min(SEQUENTIAL_READ) as usize
    }

    fn check(&self, offset: u64, size: u64) -> Result<()> {
        match offset.checked_add(size) {
            Some(end) if end <= self.size => Ok(()),
            _ => Err(truncated!("truncated: {size} bytes are needed at offset {offset}, but it ends at {}", self.size)),
        }
    }
}

impl From<Vec<u8>> for Source {
    fn from(bytes: Vec<u8>) -> Self {
        Self { size: bytes.len() as u64, store: Arc::new(Store::Memory(bytes)), start: 0 }
    }
}

impl From<Cache> for Source {
    fn from(cache: Cache) -> Self {
        Self { size: cache.size, store: Arc::new(Store::Device(cache)), start: 0 }
    }
}

impl Device for Source {
    fn fill(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        self.check(offset, buffer.len() as u64)?;
        match &*self.store {
            Store::Memory(bytes) => buffer.copy_from_slice(&bytes[(self.start + offset) as usize..][..buffer.len()]),
            Store::Device(cache) => cache.fill(buffer, self.start + offset)?,
        }
        Ok(())
    }
}

impl rawzip::ReaderAt for Source {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let size = self.size.saturating_sub(offset).min(buffer.len() as u64) as usize;
        if size > 0 {
            self.fill(&mut buffer[..size], offset).map_err(io::Error::other)?;
        }
        Ok(size)
    }
}

/// A source as a stream, for libraries that want one.
pub struct Reader {
    source: Source,
    position: u64,
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let size = rawzip::ReaderAt::read_at(&self.source, buffer, self.position)?;
        self.position += size as u64;
        Ok(size)
    }
}

impl Seek for Reader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
            SeekFrom::End(offset) => self.source.size.checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}

/// Show `visit` the next `size` bytes where they lie in the buffer. Gives their number, which is less at the end.
pub(crate) fn pour(bytes: &mut impl BufRead, size: u64, mut visit: impl FnMut(&[u8])) -> io::Result<u64> {
    let mut rest = bytes.take(size);
    while let block @ [_, ..] = rest.fill_buf()? {
        let length = block.len();
        visit(block);
        rest.consume(length);
    }
    Ok(size - rest.limit())
}

/// Opening does not block, so that a FIFO cannot hang the caller.
pub(crate) fn open_file(path: &Path) -> Result<(File, Metadata)> {
    let file = File::from(rustix::fs::open(path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())?);
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return Err(Error::Unreadable(if metadata.is_dir() { "it is a folder" } else { "not a regular file" }.into()));
    }
    Ok((file, metadata))
}

static OPEN_FILES: AtomicUsize = AtomicUsize::new(0);

/// Without a descriptor of its own, it is opened again for each read.
struct NamedFile {
    path: PathBuf,
    metadata: Metadata,
    file: Option<File>,
}

impl Device for NamedFile {
    fn fill(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        if let Some(file) = &self.file {
            return file.fill(buffer, offset);
        }
        let version = |it: &Metadata| (it.len(), it.ctime(), it.ctime_nsec());
        match open_file(&self.path)? {
            (file, now) if version(&now) == version(&self.metadata) => file.fill(buffer, offset),
            _ => Err(Error::changed_while_read()),
        }
    }
}

impl Drop for NamedFile {
    fn drop(&mut self) {
        OPEN_FILES.fetch_sub(1, Relaxed);
    }
}

impl Device for Arc<File> {
    fn fill(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        (**self).fill(buffer, offset)
    }
}

impl Device for File {
    fn fill(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        self.read_exact_at(buffer, offset).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => Error::changed_while_read(),
            _ => error.into(),
        })
    }
}

struct Cache {
    device: Box<dyn Device>,
    size: u64,
    read_ahead: usize,
    pace: Option<Mutex<Pace>>,
    blocks: Mutex<VecDeque<(u64, Vec<u8>)>>,
    stop: OnceLock<Arc<AtomicBool>>,
    fault: OnceLock<Error>,
}

impl Cache {
    fn new(device: impl Device + 'static, size: u64, read_ahead: usize) -> Self {
        let (blocks, stop, fault) = Default::default();
        Self { device: Box::new(device), size, read_ahead, pace: None, blocks, stop, fault }
    }

    fn read_device(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        if self.stop.get().is_some_and(|stop| stop.load(Relaxed)) {
            return Err(stopped());
        }
        self.device.fill(buffer, offset).inspect_err(|error| {
            if error.status() == Status::Unreadable {
                self.fault.get_or_init(|| error.clone());
            }
        })
    }

    fn fill(&self, mut buffer: &mut [u8], mut offset: u64) -> Result<()> {
        while !buffer.is_empty() {
            let copied = self.copy_cached(buffer, offset);
            if copied == 0 {
                return self.fetch(buffer, offset);
            }
            buffer = &mut buffer[copied..];
            offset += copied as u64;
        }
        Ok(())
    }

    fn copy_cached(&self, buffer: &mut [u8], offset: u64) -> usize {
        let blocks = lock(&self.blocks);
        let cached = blocks.iter().find_map(|(start, bytes)| {
            bytes.get(usize::try_from(offset.checked_sub(*start)?).ok()?..).filter(|rest| !rest.is_empty())
        });
        cached.map_or(0, |bytes| {
            let size = bytes.len().min(buffer.len());
            buffer[..size].copy_from_slice(&bytes[..size]);
            size
        })
    }

    fn fetch(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        if buffer.len() > if self.pace.is_some() { LARGEST_CACHED_READ } else { self.read_ahead }
            || self.read_ahead == 0
        {
            return self.read_device(buffer, offset);
        }
        let read_ahead =
            self.pace.as_ref().map_or(self.read_ahead, |pace| lock(pace).next(offset, buffer.len(), self.read_ahead));
        // At the end it reads behind instead: a zip's directory lies just before its last record.
        let end = (offset + (buffer.len() + read_ahead) as u64).min(self.size);
        let start = offset.min(end.saturating_sub(self.read_ahead as u64));
        let mut block = vec![0; (end - start) as usize];
        self.read_device(&mut block, start)?;
        buffer.copy_from_slice(&block[(offset - start) as usize..][..buffer.len()]);
        let mut blocks = lock(&self.blocks);
        blocks.retain(|(_, bytes)| bytes.len() <= LARGEST_CACHED_READ);
        blocks.truncate(CACHED_BLOCKS - 1);
        blocks.push_front((start, block));
        Ok(())
    }
}

/// A reader that runs through a file gets ever larger blocks, and one that steps over weights gets small ones.
#[derive(Default)]
struct Pace {
    reads: usize,
    /// Reads in a row that began where the one before had ended, or just after.
    run: u32,
    end: u64,
}

impl Pace {
    fn next(&mut self, offset: u64, size: usize, usual: usize) -> usize {
        let continues = offset.checked_sub(self.end).is_some_and(|gap| gap <= usual as u64);
        (self.reads, self.run) = (self.reads + 1, if continues { self.run + 1 } else { 0 });
        let read_ahead = match self.run {
            0 if self.reads > GENEROUS_READS => usual.min(FILE_READ_AHEAD * 4),
            0..=2 => usual,
            run => usual.saturating_mul(1 << (run - 2).min(10)).min(LARGEST_READ_AHEAD),
        };
        self.end = offset + (size + read_ahead) as u64;
        read_ahead
    }
}

struct Spool<R> {
    stream: R,
    copy: SpooledTempFile,
    failure: Option<Error>,
}

impl<R: Read> Spool<R> {
    fn extend_to(&mut self, end: u64) -> Result<()> {
        let mut chunk = [0; 32 << 10];
        let mut size = self.copy.seek(SeekFrom::End(0))?;
        while size < end {
            let read = self.stream.read(&mut chunk).map_err(|error| Error::from_reader(error, "compressed data"))?;
            if read == 0 {
                return Err(truncated!("compressed data is truncated: it ends after {size} bytes"));
            }
            io::Write::write_all(&mut self.copy, &chunk[..read]).map_err(no_room)?;
            size += read as u64;
        }
        Ok(())
    }
}

impl<R: Read + Send> Device for Mutex<Spool<R>> {
    fn fill(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        let mut spool = lock(self);
        if spool.failure.is_none() {
            spool.failure = spool.extend_to(offset + buffer.len() as u64).err();
        }
        spool.failure.clone().map_or(Ok(()), Err)?;
        spool.copy.seek(SeekFrom::Start(offset))?;
        Ok(spool.copy.read_exact(buffer)?)
    }
}

struct Deferred<F> {
    open: F,
    opened: OnceLock<Result<Source>>,
}

impl<F: Fn() -> Result<Source> + Send + Sync> Device for Deferred<F> {
    fn fill(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        self.opened.get_or_init(&self.open).as_ref().map_err(Error::clone)?.fill(buffer, offset)
    }
}

pub fn stopped() -> Error {
    Error::Unreadable("the crawl was stopped".into())
}

pub(crate) fn no_room(error: io::Error) -> Error {
    Error::Unreadable(format!("it cannot be expanded into a temporary file ({}): set TMPDIR", Error::from(error)))
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
