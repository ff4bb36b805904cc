//! What `--checksum` learns of each tensor as its bytes go by.

use std::collections::BTreeMap;

use foldhash::HashMap;
use libdeflater::Crc;

use crate::Model;
use crate::rows::dtype::item_size;
use crate::rows::model::{Shape, Tensor};
use crate::rows::values::{Content, Counter, Counts, Run};
use crate::tensor_fingerprint;
use crate::text::Text;

/// More distinct views of one byte than this are left uncounted, so that the pass stays linear.
const MOST_OVERLAPS: usize = 32;

/// By the companion or zip member that holds them, or "" for the model's own file: runs, with their tensors' numbers.
pub struct Runs(HashMap<Text, BTreeMap<Run, Vec<usize>>>);

impl Runs {
    /// `offsets` are those of a file that holds its tensors dense. Any other tensor is found by its storage, which is a
    /// member, `FILE@OFFSET` or one that the reader has placed.
    pub fn of(model: &mut Model, offsets: &[u64]) -> Self {
        let places = std::mem::take(&mut model.places);
        let positions: HashMap<_, _> = places.storages.into_iter().collect();
        let is_big =
            model.metadata.iter().any(|row| matches!(&*row.key, "byteorder" | "byte_order") && row.value == "big");
        let mut runs = Self(HashMap::default());
        let mut add = |tensor: usize, storage: &str, run: Run| {
            let placed = positions.get(storage).and_then(|position| Some(("", position.checked_sub(places.origin)?)));
            let spelled = || storage.rsplit_once('@').and_then(|(holder, start)| Some((holder, start.parse().ok()?)));
            let (holder, start) = placed.or_else(spelled).unwrap_or((storage, 0));
            let run = Run { offset: run.offset.saturating_add(start), ..run };
            runs.0.entry(holder.trim_start_matches("./").into()).or_default().entry(run).or_default().push(tensor);
        };
        let mut has_parts = vec![false; model.tensors.len()];
        for part in places.parts {
            let Some(tensor) = model.tensors.get_mut(part.tensor) else { continue };
            has_parts[part.tensor] = true;
            match part.content {
                Content::Stored(storage, run) => add(part.tensor, &storage, run),
                Content::Counted(counts) => add_counts(tensor, counts),
            }
        }
        for (number, tensor) in model.tensors.iter().enumerate().filter(|(number, _)| !has_parts[*number]) {
            let Some(run) = whole(tensor, is_big) else { continue };
            match (offsets.get(number), &tensor.storage) {
                (Some(&offset), _) => add(number, "", Run { offset, ..run }),
                (None, Some(storage)) => add(number, storage, run),
                _ => {}
            }
        }
        runs
    }

    /// For one file, or for one member, which may be known by its name below the top folder.
    pub fn sweep(&self, holder: &str, is_member: bool, with_crcs: bool) -> Sweep<'_> {
        let runs = self.0.get(holder).or_else(|| self.0.get(holder.split_once('/').filter(|_| is_member)?.1));
        let waiting = runs.into_iter().flatten().rev().collect();
        Sweep { waiting, open: Vec::new(), done: Vec::new(), position: 0, zeros_from: 0, is_member, with_crcs }
    }
}

fn whole(tensor: &Tensor, big_endian: bool) -> Option<Run> {
    let dtype = tensor.dtype.clone()?;
    let item_size = item_size(&dtype);
    let needed =
        || item_size?.checked_mul(tensor.shape.as_ref()?.iter().try_fold(1, |n: u64, &m| n.checked_mul(m as u64))?);
    let size = tensor.size_bytes.map(|size| size as u64).into_iter().chain(needed()).min()?;
    let offset = (tensor.storage_offset.unwrap_or(0) as u64).checked_mul(item_size.unwrap_or(0))?;
    Some(Run { offset, size, dtype, big_endian, axes: Vec::new() })
}

fn add_counts(tensor: &mut Tensor, counts: Counts) {
    *tensor.nan_count.get_or_insert(0) += counts.nan;
    *tensor.inf_count.get_or_insert(0) += counts.infinite;
}

/// One pass over the bytes of a file or member.
pub struct Sweep<'a> {
    /// The first comes last.
    waiting: Vec<(&'a Run, &'a Vec<usize>)>,
    open: Vec<Tally<'a>>,
    done: Vec<Tally<'a>>,
    position: u64,
    /// Where the zeros start that end the bytes so far.
    zeros_from: u64,
    is_member: bool,
    with_crcs: bool,
}

struct Tally<'a> {
    run: &'a Run,
    tensors: &'a [usize],
    counter: Option<Counter<'a>>,
    crc: Crc,
}

impl<'a> Sweep<'a> {
    pub fn add(&mut self, block: &[u8]) {
        let (start, end) = (self.position, self.position + block.len() as u64);
        for mut tally in std::mem::take(&mut self.open) {
            self.feed(&mut tally, block);
            self.keep(tally, end);
        }
        let mut reach: Vec<u64> = self.open.iter().map(Tally::end).collect();
        while let Some((run, tensors)) = self.waiting.pop_if(|(run, _)| run.offset <= end) {
            let mut tally = Tally { run, tensors, counter: Counter::new(run), crc: Crc::new() };
            reach.retain(|&other| other > run.offset);
            if reach.len() < MOST_OVERLAPS {
                reach.push(tally.end());
                self.feed(&mut tally, block);
                self.keep(tally, end);
            }
        }
        if let Some(last) = last_nonzero(block) {
            self.zeros_from = start + last as u64 + 1;
        }
        self.position = end;
    }

    pub fn report(self, tensors: &mut [Tensor]) {
        for tally in &self.done {
            for &number in tally.tensors {
                let tensor = &mut tensors[number];
                tally.counter.iter().for_each(|counter| add_counts(tensor, counter.counts));
                if !self.is_member {
                    let zeros = tally.end().saturating_sub(self.zeros_from).min(tally.run.size);
                    *tensor.zero_tail_bytes.get_or_insert(0) += zeros as i64;
                }
                if self.with_crcs {
                    tensor.fingerprint = dense_fingerprint(tensor, tally.run.size, tally.crc.sum());
                }
            }
        }
    }

    fn feed(&self, tally: &mut Tally, block: &[u8]) {
        let within = |offset: u64| offset.saturating_sub(self.position).min(block.len() as u64) as usize;
        let bytes = &block[within(tally.run.offset)..within(tally.end())];
        tally.counter.iter_mut().for_each(|counter| counter.add(bytes));
        if self.with_crcs {
            tally.crc.update(bytes);
        }
    }

    fn keep(&mut self, tally: Tally<'a>, end: u64) {
        if tally.end() <= end { &mut self.done } else { &mut self.open }.push(tally);
    }
}

impl Tally<'_> {
    fn end(&self) -> u64 {
        self.run.offset.saturating_add(self.run.size)
    }
}

fn last_nonzero(block: &[u8]) -> Option<usize> {
    const STEP: usize = 256;
    let start = STEP * block.chunks(STEP).rposition(|chunk| chunk.iter().fold(0, |any, byte| any | byte) != 0)?;
    Some(start + block[start..].iter().take(STEP).rposition(|&byte| byte != 0)?)
}

/// Equal to that of the same tensor in a torch zip.
fn dense_fingerprint(tensor: &Tensor, size: u64, crc: u32) -> Option<u64> {
    let shape = tensor.shape.as_deref().unwrap_or_default();
    let stride = |axis: usize| shape[axis + 1..].iter().fold(1i64, |product, &size| product.wrapping_mul(size));
    let strides: Shape = (0..shape.len()).map(|axis| if size == 0 { 1 } else { stride(axis) }).collect();
    tensor_fingerprint(tensor.dtype.as_deref().unwrap_or_default(), shape, &strides, 0, size, crc)
}
