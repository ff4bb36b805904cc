//! A window that moves forward over a source, and can jump over what need not be read.

use std::borrow::Cow;

use crate::error::truncated;
use crate::{Error, Result, Source};

const FIRST_WINDOW: u64 = 1 << 10;
const LARGEST_WINDOW: u64 = 1 << 20;

pub struct Input<'a> {
    source: &'a Source,
    window: Cow<'a, [u8]>,
    window_start: u64,
    at: usize,
    /// Doubles while the pickle is read straight through, and starts again after a jump.
    next_window: u64,
}

pub enum Line<'a> {
    Short(&'a [u8]),
    Long { offset: u64, size: u64 },
}

impl<'a> Input<'a> {
    pub fn new(source: &'a Source) -> Self {
        let window = Cow::Borrowed(source.in_memory().unwrap_or_default());
        Self { source, window, window_start: 0, at: 0, next_window: FIRST_WINDOW }
    }

    pub fn position(&self) -> u64 {
        self.window_start + self.at as u64
    }

    #[inline(always)]
    pub fn take(&mut self, size: usize) -> Result<&[u8]> {
        if self.window.len() - self.at < size {
            self.refill(size as u64)?;
        }
        self.at += size;
        Ok(&self.window[self.at - size..self.at])
    }

    #[inline(always)]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        bytes.copy_from_slice(self.take(N)?);
        Ok(bytes)
    }

    #[inline(always)]
    pub fn byte(&mut self) -> Result<u8> {
        Ok(self.take(1)?[0])
    }

    pub fn skip(&mut self, size: u64) -> Result<()> {
        if size <= (self.window.len() - self.at) as u64 {
            self.at += size as usize;
        } else if size <= self.source.size() - self.position() {
            self.window_start = self.position() + size;
            (self.window, self.at, self.next_window) = (Cow::default(), 0, FIRST_WINDOW);
        } else {
            return Err(self.cut_short());
        }
        Ok(())
    }

    /// The text up to the next newline. A line of more than `longest` bytes is stepped over.
    pub fn line(&mut self, longest: usize) -> Result<Line<'_>> {
        let offset = self.position();
        loop {
            let unread = self.window.len() - self.at;
            match memchr::memchr(b'\n', &self.window[self.at..]) {
                Some(length) if length <= longest && self.position() == offset => {
                    return Ok(Line::Short(&self.take(length + 1)?[..length]));
                }
                Some(length) => {
                    self.at += length + 1;
                    return Ok(Line::Long { offset, size: self.position() - 1 - offset });
                }
                None if unread <= longest => self.refill(unread as u64 + 1)?,
                None => {
                    self.at += unread;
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
        self.window = self.source.peek(position, needed.max(self.next_window))?;
        (self.window_start, self.at) = (position, 0);
        self.next_window = (self.next_window * 4).min(LARGEST_WINDOW);
        Ok(())
    }

    fn cut_short(&self) -> Error {
        truncated!("the pickle is truncated: it has no end within its {} bytes", self.source.size())
    }
}
