//! A file that is one compressed stream: a joblib dump, a `model.onnx.gz` or a compressed tar.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::sync::Arc;

use bzip2::bufread::BzDecoder;
use flate2::bufread::GzDecoder;

use crate::error::refused;
use crate::io::source::{Reader, no_room};
use crate::{Error, Result, Source, limits, memory};

/// A larger expansion goes to a temporary file.
const LARGEST_IN_MEMORY: u64 = 32 << 20;
/// joblib before 0.10 wrote `ZF`, the length in 19 characters and sometimes a space, before a zlib stream.
const JOBLIB_PREFIX: usize = 21;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Codec {
    Zlib { start: u64 },
    Gzip,
    Bzip2,
    Xz,
    Lzma,
    Lz4,
    Zstd,
}

/// What a stream gave, and the fault that ended it early.
pub struct Expanded {
    pub content: Source,
    pub fault: Option<Error>,
}

fn window_kib() -> u32 {
    (limits::READ_BYTES.min(memory::largest_reservation()) >> 10) as u32
}

/// The content of a file that the scan has found compressed and sound.
pub fn expand(source: &Source) -> Result<Source> {
    let codec = Codec::of(&source.peek(0, 32)?).ok_or_else(Error::changed_while_read)?;
    let Expanded { content, fault } = codec.expand(source)?;
    fault.map_or(Ok(content), Err)
}

impl Codec {
    pub fn of(head: &[u8]) -> Option<Self> {
        Some(match head {
            [0x78, 0x01 | 0x5e | 0x9c | 0xda, ..] => Self::Zlib { start: 0 },
            [b'Z', b'F', b'0', b'x', ..] => {
                Self::Zlib { start: JOBLIB_PREFIX as u64 + u64::from(*head.get(JOBLIB_PREFIX)? == b' ') }
            }
            [0x1f, 0x8b, 8, ..] => Self::Gzip,
            [b'B', b'Z', b'h', b'1'..=b'9', ..] => Self::Bzip2,
            [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => Self::Xz,
            [0x5d, 0, 0, ..] => Self::Lzma,
            [0x04, 0x22, 0x4d, 0x18, ..] => Self::Lz4,
            // pzstd starts with a skippable frame.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50, 0x2a, 0x4d, 0x18, ..] => Self::Zstd,
            _ => return None,
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Zlib { .. } => "zlib",
            Self::Gzip => "gzip",
            Self::Bzip2 => "bz2",
            Self::Xz => "xz",
            Self::Lzma => "lzma",
            Self::Lz4 => "lz4",
            Self::Zstd => "zstd",
        }
    }

    /// The kind of container that a tar is in this wrapper, if it is one that gets opened.
    pub fn tar_kind(self) -> Option<&'static str> {
        match self {
            Self::Gzip => Some("tar.gz"),
            Self::Bzip2 => Some("tar.bz2"),
            Self::Xz => Some("tar.xz"),
            Self::Lzma => Some("tar.lzma"),
            Self::Lz4 => Some("tar.lz4"),
            Self::Zstd => Some("tar.zst"),
            Self::Zlib { .. } => None,
        }
    }

    /// The first `size` bytes of the content: fewer if it ends or breaks before.
    pub fn head(self, source: &Source, size: u64) -> (Vec<u8>, Option<Error>) {
        let mut head = Vec::with_capacity(size as usize);
        let read = self.open(source).and_then(|stream| stream.take(size).read_to_end(&mut head));
        (head, read.err().map(|error| self.explain(error)))
    }

    /// Run the stream to its end, which also tests its checksum.
    pub fn expand(self, source: &Source) -> Result<Expanded> {
        let mut stream = self.open(source).map_err(|error| self.explain(error))?;
        let mut chunk = Vec::new();
        let mut next = |chunk: &mut Vec<u8>, size: u64| {
            chunk.clear();
            let fault = stream.by_ref().take(size).read_to_end(chunk).err().map(|error| self.explain(error));
            (fault.is_none() && chunk.len() as u64 == size, fault)
        };
        let (mut more, mut fault) = next(&mut chunk, LARGEST_IN_MEMORY);
        if !more {
            return Ok(Expanded { content: chunk.into(), fault });
        }
        let (mut file, mut size) = (tempfile::tempfile().map_err(no_room)?, 0);
        loop {
            size += chunk.len() as u64;
            if size > limits::INFLATED_BYTES {
                return Err(refused!("it expands to more than {} GiB", limits::INFLATED_BYTES >> 30));
            }
            file.write_all(&chunk).map_err(no_room)?;
            if !more {
                return Ok(Expanded { content: Source::from_file(Arc::new(file), size), fault });
            }
            (more, fault) = next(&mut chunk, 1 << 20);
        }
    }

    fn open(self, source: &Source) -> io::Result<Box<dyn Read + Send>> {
        self.decode(BufReader::with_capacity(4 << 10, source.reader()))
    }

    pub(crate) fn decode(self, mut input: BufReader<Reader>) -> io::Result<Box<dyn Read + Send>> {
        Ok(match self {
            Self::Zlib { start } => {
                input.seek_relative(start as i64)?;
                Box::new(flate2::bufread::ZlibDecoder::new(input))
            }
            Self::Gzip => Box::new(Members::new(input, GzDecoder::new, GzDecoder::into_inner)),
            Self::Bzip2 => Box::new(Members::new(input, BzDecoder::new, BzDecoder::into_inner)),
            Self::Xz => Box::new(lzma_rust2::XzReader::new_mem_limit(input, true, window_kib())),
            Self::Lzma => Box::new(lzma_rust2::LzmaReader::new_mem_limit(input, window_kib(), None)?),
            Self::Lz4 => Box::new(lz4_flex::frame::FrameDecoder::new(input)),
            Self::Zstd => {
                let mut stream = zstd::Decoder::with_buffer(input)?;
                stream.window_log_max(window_kib().ilog2() + 10)?;
                Box::new(stream)
            }
        })
    }

    fn explain(self, error: io::Error) -> Error {
        match error.kind() {
            kind if kind == io::ErrorKind::OutOfMemory || error.to_string().contains("too much memory") => {
                refused!("its {} stream needs more than {} MiB of memory", self.name(), window_kib() >> 10)
            }
            _ => Error::from_reader(error, &format!("its {} stream", self.name())),
        }
    }
}

/// Streams end to end, with any zeros between and after them: bsdtar pads what it pipes.
struct Members<D> {
    decoder: Option<D>,
    open: fn(BufReader<Reader>) -> D,
    close: fn(D) -> BufReader<Reader>,
}

impl<D> Members<D> {
    fn new(input: BufReader<Reader>, open: fn(BufReader<Reader>) -> D, close: fn(D) -> BufReader<Reader>) -> Self {
        Self { decoder: Some(open(input)), open, close }
    }
}

impl<D: Read> Read for Members<D> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(decoder) = self.decoder.as_mut().filter(|_| !buffer.is_empty()) {
            if let size @ 1.. = decoder.read(buffer)? {
                return Ok(size);
            }
            let Some(mut input) = self.decoder.take().map(self.close) else { break };
            while let zeros @ 1.. = input.fill_buf()?.iter().take_while(|&&byte| byte == 0).count() {
                input.consume(zeros);
            }
            if !input.fill_buf()?.is_empty() {
                self.decoder = Some((self.open)(input));
            }
        }
        Ok(0)
    }
}
