//! A window that moves forward over a source, and can jump over what need not be read.

use crate::error::truncated;
use crate::{Error, Result, Source};

const FIRST_WINDOW: u64 = 1 << 10;
const FIRST_WINDOW_IN_MEMORY: u64 = 16 << 10;
const LARGEST_WINDOW: u64 = 1 << 20;

pub struct Input<'a> {
    source: &'a Source,
    window: Vec<u8>,
    window_start: u64,
    /// Narrow, so that adding to it needs no check.
    at: u32,
    /// Doubles while the pickle is read straight through, and starts again after a jump.
    next_window: u64,
}

pub enum Line<'a> {
    Short(&'a [u8]),
    Long { offset: u64, size: u64 },
}

impl<'a> Input<'a> {
    pub fn new(source: &'a Source) -> Self {
        let next_window = if source.in_memory().is_some() { FIRST_WINDOW_IN_MEMORY } else { FIRST_WINDOW };
        Self { source, window: Vec::new(), window_start: 0, at: 0, next_window }
    }

    pub fn position(&self) -> u64 {
        self.window_start + u64::from(self.at)
    }

    fn unread(&self) -> &[u8] {
        &self.window[self.at as usize..]
    }

    #[inline(always)]
    pub fn take(&mut self, size: u32) -> Result<&[u8]> {
        loop {
            let (start, end) = (self.at as usize, self.at as usize + size as usize);
            if end <= self.window.len() {
                self.at = end as u32;
                return Ok(&self.window[start..end]);
            }
            self.refill(size.into())?;
        }
    }

    #[inline(always)]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        bytes.copy_from_slice(self.take(N as u32)?);
        Ok(bytes)
    }

    #[inline(always)]
    pub fn byte(&mut self) -> Result<u8> {
        Ok(self.take(1)?[0])
    }

    pub fn skip(&mut self, size: u64) -> Result<()> {
        if size <= self.unread().len() as u64 {
            self.at += size as u32;
        } else if size <= self.source.size() - self.position() {
            self.window_start = self.position() + size;
            (self.window, self.at, self.next_window) = (Vec::new(), 0, FIRST_WINDOW);
        } else {
            return Err(self.cut_short());
        }
        Ok(())
    }

    /// The text up to the next newline. A line of more than `longest` bytes is stepped over.
    pub fn line(&mut self, longest: usize) -> Result<Line<'_>> {
        let offset = self.position();
        loop {
            let unread = self.unread().len();
            match memchr::memchr(b'\n', self.unread()) {
                Some(length) if length <= longest && self.position() == offset => {
                    return Ok(Line::Short(&self.take(length as u32 + 1)?[..length]));
                }
                Some(length) => {
                    self.at += length as u32 + 1;
                    return Ok(Line::Long { offset, size: self.position() - 1 - offset });
                }
                None if unread <= longest => self.refill(unread as u64 + 1)?,
                None => {
                    self.at += unread as u32;
                    self.refill(1)?;
                }
            }
        }
    }

    #[cold]
    fn refill(&mut self, needed: u64) -> Result<()> {
        let position = self.position();
        if needed > self.source.size() - position {
            return Err(self.cut_short());
        }
        self.window = self.source.peek(position, needed.max(self.next_window))?.into_owned();
        (self.window_start, self.at) = (position, 0);
        self.next_window = (self.next_window * 4).min(LARGEST_WINDOW);
        Ok(())
    }

    fn cut_short(&self) -> Error {
        truncated!("the pickle is truncated: it has no end within its {} bytes", self.source.size())
    }
}
