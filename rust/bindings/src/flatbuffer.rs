//! A bounds-checked flatbuffer reader that reads only the pages that it is asked about. `_native.pyi` documents it.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use scanner::Error;

use crate::errors::OrRaise;
use crate::source::Source;

const PAGE_BYTES: i64 = 16 << 10;
const MOST_CACHED_PAGES: usize = 2048;
const MOST_VISITED_BYTES: i64 = 256 << 20;

struct Buffer {
    source: scanner::Source,
    /// Each runs 8 bytes into the next, so that no number straddles two.
    pages: Mutex<BTreeMap<i64, Vec<u8>>>,
    /// References may share a target, so a small file could otherwise describe endless work.
    budget: AtomicI64,
}

impl Buffer {
    fn check(&self, position: i64, size: i64) -> PyResult<()> {
        let (end, total) = (position + size, self.source.size() as i64);
        if position >= 0 && end <= total {
            return Ok(());
        }
        let cause =
            format!("the flatbuffer is truncated or corrupt: it points at bytes {position} to {end} of {total}");
        Err(if position < 0 { Error::Damaged(cause) } else { Error::Truncated(cause) }).or_raise()
    }

    fn with<T>(&self, position: i64, size: i64, then: impl FnOnce(&[u8]) -> T) -> PyResult<T> {
        self.check(position, size)?;
        if let Some(bytes) = self.source.in_memory() {
            return Ok(then(&bytes[position as usize..][..size as usize]));
        }
        let fetch = |start: i64, size: i64| {
            let read = || self.source.peek(start as u64, size as u64).map(|bytes| bytes.into_owned());
            Python::attach(|py| py.detach(read)).or_raise()
        };
        let (page, start) = (position - position % PAGE_BYTES, (position % PAGE_BYTES) as usize);
        if start as i64 + size > PAGE_BYTES + 8 {
            return Ok(then(&fetch(position, size)?));
        }
        let pages = || self.pages.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(bytes) = pages().get(&page) {
            return Ok(then(&bytes[start..][..size as usize]));
        }
        let bytes = fetch(page, PAGE_BYTES + 8)?;
        let (result, mut pages) = (then(&bytes[start..][..size as usize]), pages());
        if pages.len() >= MOST_CACHED_PAGES {
            pages.clear();
        }
        pages.insert(page, bytes);
        Ok(result)
    }

    fn unsigned(&self, position: i64, size: i64) -> PyResult<i64> {
        self.with(position, size, little_endian)
    }

    /// The bytes of the vector or string at a position.
    fn vector(&self, position: i64, item_size: i64) -> PyResult<Vec<u8>> {
        let size = self.unsigned(position, 4)? * item_size;
        self.check(position + 4, size)?;
        if self.budget.fetch_sub(size, Ordering::Relaxed) < size {
            let cause = "the flatbuffer's lists and names are too large, or refer to each other too often";
            return Err(Error::Refused(cause.into())).or_raise();
        }
        self.with(position + 4, size, <[u8]>::to_vec)
    }

    fn string(&self, position: i64) -> PyResult<String> {
        Ok(String::from_utf8_lossy(&self.vector(position, 1)?).into_owned())
    }
}

#[pyclass(frozen, module = "modelindex._native")]
pub struct Table {
    buffer: Arc<Buffer>,
    position: i64,
    vtable: i64,
    slots: i64,
}

#[pyfunction]
pub fn root_table(source: &Source) -> PyResult<Table> {
    let budget = (source.0.size() as i64).saturating_mul(16).saturating_add(1 << 20).min(MOST_VISITED_BYTES).into();
    let buffer = Arc::new(Buffer { source: source.0.clone(), pages: Mutex::default(), budget });
    Table::at(&buffer, buffer.unsigned(0, 4)?)
}

impl Table {
    fn at(buffer: &Arc<Buffer>, position: i64) -> PyResult<Self> {
        let vtable = position - i64::from(buffer.unsigned(position, 4)? as i32);
        let slots = buffer.unsigned(vtable, 2)? / 2 - 2;
        if slots < 0 {
            return Err(corrupt(format!("no field list at byte {vtable}")));
        }
        buffer.check(vtable + 4, 2 * slots)?;
        Ok(Self { buffer: buffer.clone(), position, vtable, slots })
    }

    fn field(&self, slot: u16) -> PyResult<Option<i64>> {
        let slot = i64::from(slot);
        let offset = if slot < self.slots { self.buffer.unsigned(self.vtable + 4 + 2 * slot, 2)? } else { 0 };
        Ok((offset != 0).then_some(self.position + offset))
    }

    /// Where a reference points.
    fn target(&self, slot: u16) -> PyResult<Option<i64>> {
        self.field(slot)?.map(|field| Ok(field + self.buffer.unsigned(field, 4)?)).transpose()
    }

    fn targets(&self, slot: u16) -> PyResult<Vec<i64>> {
        let Some(start) = self.target(slot)? else { return Ok(Vec::new()) };
        let offsets = self.buffer.vector(start, 4)?;
        Ok((1..).zip(offsets.chunks(4)).map(|(index, offset)| start + 4 * index + little_endian(offset)).collect())
    }

    fn number_at(&self, py: Python, position: Option<i64>, code: char) -> PyResult<Option<Py<PyAny>>> {
        position.map(|position| to_python(py, self.buffer.unsigned(position, width(code))?, code)).transpose()
    }
}

#[pymethods]
impl Table {
    fn has(&self, slot: u16) -> PyResult<bool> {
        Ok(self.field(slot)?.is_some())
    }

    #[pyo3(signature = (slot, code, default = None))]
    fn number(&self, py: Python, slot: u16, code: char, default: Option<Py<PyAny>>) -> PyResult<Py<PyAny>> {
        self.number_at(py, self.field(slot)?, code)?.or(default).map_or_else(|| 0.into_py_any(py), Ok)
    }

    fn boxed_number(&self, py: Python, slot: u16, code: char) -> PyResult<Option<Py<PyAny>>> {
        self.number_at(py, self.target(slot)?, code)
    }

    fn string(&self, slot: u16) -> PyResult<Option<String>> {
        self.target(slot)?.map(|target| self.buffer.string(target)).transpose()
    }

    fn table(&self, slot: u16) -> PyResult<Option<Self>> {
        self.target(slot)?.map(|target| Self::at(&self.buffer, target)).transpose()
    }

    fn required_table(&self, slot: u16) -> PyResult<Self> {
        self.table(slot)?.ok_or_else(|| corrupt(format!("the table at byte {} lacks a field", self.position)))
    }

    fn length(&self, slot: u16) -> PyResult<i64> {
        Ok(self.extent(slot)?.1)
    }

    fn extent(&self, slot: u16) -> PyResult<(i64, i64)> {
        let Some(target) = self.target(slot)? else { return Ok((0, 0)) };
        let count = self.buffer.unsigned(target, 4)?;
        self.buffer.check(target + 4, count)?;
        Ok((target + 4, count))
    }

    fn blob(&self, slot: u16) -> PyResult<Option<Source>> {
        let (start, size) = self.extent(slot)?;
        (start > 0).then(|| self.buffer.source.slice(start as u64, size as u64).map(Source)).transpose().or_raise()
    }

    fn numbers(&self, py: Python, slot: u16, code: char) -> PyResult<Vec<Py<PyAny>>> {
        let Some(target) = self.target(slot)? else { return Ok(Vec::new()) };
        let bytes = self.buffer.vector(target, width(code))?;
        bytes.chunks(width(code) as usize).map(|number| to_python(py, little_endian(number), code)).collect()
    }

    fn strings(&self, slot: u16) -> PyResult<Vec<String>> {
        self.targets(slot)?.into_iter().map(|target| self.buffer.string(target)).collect()
    }

    fn tables(&self, slot: u16) -> PyResult<Vec<Self>> {
        self.targets(slot)?.into_iter().map(|target| Self::at(&self.buffer, target)).collect()
    }

    fn item(&self, slot: u16, index: i64) -> PyResult<Self> {
        let (start, count) = self.extent(slot)?;
        if !(0..count).contains(&index) {
            return Err(corrupt(format!("it refers to item {index} of {count}")));
        }
        let position = start + 4 * index;
        Self::at(&self.buffer, position + self.buffer.unsigned(position, 4)?)
    }

    #[pyo3(signature = (slot, only = None))]
    fn unions(&self, slot: u16, only: Option<i64>) -> PyResult<Vec<(i64, Self)>> {
        let mut found = Vec::new();
        for item in self.tables(slot)? {
            let tag = item.field(0)?.map_or(Ok(0), |field| self.buffer.unsigned(field, 1))?;
            if only.is_none_or(|only| only == tag) {
                found.push((tag, item.required_table(1)?));
            }
        }
        Ok(found)
    }
}

fn little_endian(bytes: &[u8]) -> i64 {
    bytes.iter().rfold(0, |number, &byte| number << 8 | i64::from(byte))
}

fn width(code: char) -> i64 {
    match code {
        '?' | 'b' | 'B' => 1,
        'h' | 'H' => 2,
        'i' | 'I' | 'f' => 4,
        _ => 8,
    }
}

fn to_python(py: Python, bits: i64, code: char) -> PyResult<Py<PyAny>> {
    match code {
        '?' => (bits != 0).into_py_any(py),
        'b' => (bits as i8).into_py_any(py),
        'h' => (bits as i16).into_py_any(py),
        'i' => (bits as i32).into_py_any(py),
        'f' => f32::from_bits(bits as u32).into_py_any(py),
        'd' => f64::from_bits(bits as u64).into_py_any(py),
        'Q' => (bits as u64).into_py_any(py),
        _ => bits.into_py_any(py),
    }
}

fn corrupt(cause: String) -> PyErr {
    Err::<(), _>(Error::Damaged(format!("the flatbuffer is corrupt: {cause}"))).or_raise().unwrap_err()
}
