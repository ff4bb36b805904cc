//! Where tensors' bytes lie, and the NaNs and infinities among them.

use super::dtype::item_size;
use crate::text::Text;

/// A block without a NaN or an infinity costs one vectorized test.
const BLOCK: usize = 4096;

/// What a reader knows beyond the rows' `storage`, `storage_offset` and `size_bytes`.
#[derive(Debug, Default)]
pub struct Places {
    /// All that is stored of the tensors that they name.
    pub parts: Vec<Part>,
    /// The position of each storage that is no zip member.
    pub storages: Vec<(Text, u64)>,
    /// The position of the file's first byte.
    pub origin: u64,
}

/// A run of elements in a storage.
#[derive(Debug, Default, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Run {
    pub offset: u64,
    pub size: u64,
    pub dtype: Text,
    pub big_endian: bool,
    /// For a view that skips elements: the stride and size of each axis, from the largest stride down.
    pub axes: Vec<(u64, u64)>,
}

#[derive(Debug)]
pub struct Part {
    /// Its number in the model.
    pub tensor: usize,
    pub content: Content,
}

#[derive(Debug)]
pub enum Content {
    Stored(Text, Run),
    /// A short array, which its pickle's reader has in memory.
    Counted(Counts),
}

#[derive(Debug, Default, Clone, Copy, PartialEq)]
pub struct Counts {
    pub nan: i64,
    pub infinite: i64,
}

/// How a type spells what is not finite: `number & mask == pattern`.
#[derive(Clone, Copy)]
struct Float {
    width: usize,
    mask: u64,
    pattern: u64,
    has_infinity: bool,
}

impl Float {
    fn of(dtype: &str) -> Option<Self> {
        let ieee = |width, exponent| Self { width, mask: exponent, pattern: exponent, has_infinity: true };
        let finite = |mask, pattern| Self { width: 1, mask, pattern, has_infinity: false };
        Some(match dtype {
            "float64" | "complex128" => ieee(8, 0x7ff << 52),
            "float32" | "complex64" => ieee(4, 0xff << 23),
            "float16" | "complex32" => ieee(2, 0x7c00),
            "bfloat16" => ieee(2, 0x7f80),
            "float8_e5m2" => ieee(1, 0x7c),
            "float8_e4m3fn" => finite(0x7f, 0x7f),
            "float8_e4m3fnuz" | "float8_e5m2fnuz" => finite(0xff, 0x80),
            "float8_e8m0fnu" => finite(0xff, 0xff),
            _ => return None,
        })
    }
}

/// Counts over one run, whose bytes may come in pieces of any size.
pub struct Counter<'a> {
    run: &'a Run,
    float: Float,
    item_size: usize,
    elements: u64,
    /// The start of an element that the last piece cut.
    partial: Vec<u8>,
    pub counts: Counts,
}

impl<'a> Counter<'a> {
    /// None for a type that has no NaN.
    pub fn new(run: &'a Run) -> Option<Self> {
        let (float, item_size) = (Float::of(&run.dtype)?, item_size(&run.dtype)? as usize);
        Some(Self { run, float, item_size, elements: 0, partial: Vec::new(), counts: Counts::default() })
    }

    pub fn add(&mut self, mut bytes: &[u8]) {
        if !self.partial.is_empty() {
            let (rest, following) = bytes.split_at(bytes.len().min(self.item_size - self.partial.len()));
            self.partial.extend(rest);
            if self.partial.len() < self.item_size {
                return;
            }
            let element = std::mem::take(&mut self.partial);
            self.add_elements(&element);
            bytes = following;
        }
        let (whole, rest) = bytes.split_at(bytes.len() - bytes.len() % self.item_size);
        whole.chunks(BLOCK).for_each(|block| self.add_elements(block));
        self.partial.extend(rest);
    }

    fn add_elements(&mut self, block: &[u8]) {
        if self.may_hold_any(block) {
            match self.float.width {
                1 => self.count::<1>(block),
                2 => self.count::<2>(block),
                4 => self.count::<4>(block),
                _ => self.count::<8>(block),
            }
        }
        self.elements += (block.len() / self.item_size) as u64;
    }

    /// Tests eight bytes at a time: a lane that matches becomes zero, and borrows when one is taken from it.
    fn may_hold_any(&self, block: &[u8]) -> bool {
        let bits = self.float.width * 8;
        let ones = u64::MAX / (u64::MAX >> (64 - bits));
        let spread = |lane: u64| if self.run.big_endian { (lane * ones).swap_bytes() } else { lane * ones };
        let (mask, pattern) = (spread(self.float.mask), spread(self.float.pattern));
        let (words, rest) = block.as_chunks();
        let lanes = words.iter().map(|&word| u64::from_le_bytes(word) & mask ^ pattern);
        let borrows = lanes.fold(0, |found, lanes| found | lanes.wrapping_sub(ones) & !lanes);
        borrows & ones << (bits - 1) != 0 || !rest.is_empty()
    }

    /// A complex number is NaN if either of its halves is.
    fn count<const WIDTH: usize>(&mut self, block: &[u8]) {
        let Float { mask, pattern, has_infinity, .. } = self.float;
        let magnitude = u64::MAX >> (65 - 8 * WIDTH);
        for (element, index) in block.as_chunks::<WIDTH>().0.chunks(self.item_size / WIDTH).zip(self.elements..) {
            let (mut odd, mut nan) = (false, false);
            for half in element {
                let mut word = [0; 8];
                word[..WIDTH].copy_from_slice(half);
                let number = match self.run.big_endian {
                    true => u64::from_be_bytes(word) >> (64 - 8 * WIDTH),
                    false => u64::from_le_bytes(word),
                };
                odd |= number & mask == pattern;
                nan |= number & mask == pattern && !(has_infinity && number & magnitude == pattern);
            }
            if odd && self.run.holds(index) {
                self.counts.nan += i64::from(nan);
                self.counts.infinite += i64::from(!nan);
            }
        }
    }
}

impl Run {
    fn holds(&self, index: u64) -> bool {
        let step = |rest: u64, &(stride, size): &(u64, u64)| rest - (rest / stride).min(size - 1) * stride;
        self.axes.is_empty() || self.axes.iter().fold(index, step) == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_of_any_size_give_the_same_counts() {
        let mut numbers = vec![1.5f32; 4000];
        (numbers[0], numbers[1], numbers[1027], numbers[3999]) = (f32::INFINITY, f32::NAN, -f32::NAN, -f32::INFINITY);
        for (dtype, infinite) in [("float32", 2), ("complex64", 1)] {
            for big_endian in [false, true] {
                let spell = if big_endian { f32::to_be_bytes } else { f32::to_le_bytes };
                let bytes: Vec<_> = numbers.iter().copied().flat_map(spell).collect();
                let run = Run { dtype: dtype.into(), big_endian, ..Run::default() };
                for piece in [1, 3, 8, 4099, 16000] {
                    let mut counter = Counter::new(&run).unwrap();
                    bytes.chunks(piece).for_each(|piece| counter.add(piece));
                    assert_eq!(counter.counts, Counts { nan: 2, infinite }, "{dtype} {big_endian} {piece}");
                }
            }
        }
    }
}
