//! Reading forward through a header of which nothing says where it ends.

use super::grouped;
use crate::error::truncated;
use crate::io::skim;
use crate::text::Text;
use crate::{Error, Result, Source};

const WINDOW: usize = 32 << 10;

pub struct Cursor {
    source: Source,
    input: skim::Cursor,
    pub size: u64,
    pub big_endian: bool,
}

impl Cursor {
    pub fn new(source: &Source) -> Self {
        Self {
            source: source.clone(),
            input: skim::Cursor::new(source, WINDOW),
            size: source.size(),
            big_endian: false,
        }
    }

    pub fn position(&self) -> u64 {
        self.input.position
    }

    /// Unsigned, of up to 8 bytes.
    pub fn number(&mut self, width: usize) -> Result<u64> {
        let mut bytes = [0; 8];
        self.input.fill(&mut bytes[..width], self.size).map_err(|error| self.explain(error))?;
        Ok(self.decode(bytes, width))
    }

    fn decode(&self, bytes: [u8; 8], width: usize) -> u64 {
        let unused = 64 - 8 * width;
        if self.big_endian {
            u64::from_be_bytes(bytes) >> unused
        } else {
            u64::from_le_bytes(bytes) << unused >> unused
        }
    }

    /// Each follows its length. A vocabulary has 100,000 of them, so they are stepped over a window at a time.
    pub fn skip_texts(&mut self, mut count: u64, width: usize) -> Result<()> {
        while count > 0 {
            let mut end = self.number(width)?;
            count -= 1;
            let window = self.source.peek(self.position(), count.saturating_mul(32).min(4 * WINDOW as u64))?;
            while let (1.., Some(&length)) = (count, window.get(end as usize..).and_then(<[u8]>::first_chunk)) {
                end = self.decode(length, width).saturating_add(end + width as u64);
                count -= 1;
            }
            self.skip(end)?;
        }
        Ok(())
    }

    pub fn words<const N: usize>(&mut self) -> Result<[u64; N]> {
        let mut words = [0; N];
        for word in &mut words {
            *word = self.number(4)?;
        }
        Ok(words)
    }

    pub fn text(&mut self, size: u64) -> Result<Text> {
        let mut bytes = smallvec::SmallVec::<[u8; 128]>::from_elem(0, size as usize);
        self.input.fill(&mut bytes, self.size).map_err(|error| self.explain(error))?;
        Ok(String::from_utf8_lossy(&bytes).into())
    }

    pub fn skip(&mut self, size: u64) -> Result<()> {
        self.input.skip(size, self.size).map_err(|error| self.explain(error))
    }

    pub fn cut_short(&self) -> Error {
        truncated!("its header is truncated or corrupt: it runs past the file's {} bytes", grouped(self.size))
    }

    fn explain(&self, error: Error) -> Error {
        if matches!(error, Error::Truncated(_)) { self.cut_short() } else { error }
    }
}
