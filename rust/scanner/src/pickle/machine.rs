//! The pickle machine. It builds values, and calls nothing.

use foldhash::HashMap;

use super::input::{Input, Line};
use super::value::{IN_SOURCE, Span};
use super::{Encoding, Global, Known, Object, Payload, Pickle, Value, literal, numpy};
use crate::error::{damaged, refused};
use crate::text::{Text, escape};
use crate::{Error, Result, Source, limits, memory};

/// Longer strings and bytes are stepped over.
const LONGEST_KEPT: usize = 1 << 10;
const HIGHEST_PROTOCOL: u8 = 5;
/// An array of objects in a joblib file is a pickle inside the pickle. numpy writes it, and nests no further.
const DEEPEST_NESTING: usize = 2;

impl Pickle {
    /// Read the pickle at the start of a source. If it is broken, [`Pickle::root`] says so, and the rest is kept.
    pub fn read(source: &Source) -> Self {
        let expected = source.size().min(1 << 18) as usize;
        let pickle = Self {
            protocol: 0,
            size: 0,
            opcodes: 0,
            seen: [false; 256],
            source: source.clone(),
            root: Ok(Value::None),
            bytes: Vec::new(),
            cells: Vec::with_capacity(expected / 6),
            lists: Vec::new(),
            objects: Vec::with_capacity(expected / 48),
            globals: Vec::new(),
            payloads: Vec::new(),
            persistent_ids: Vec::with_capacity(expected / 96),
        };
        let mut machine = Machine {
            input: Input::new(source),
            pickle,
            frame: Frame::default(),
            depth: 0,
            strings_stay: source.in_memory().is_some() && source.size() < IN_SOURCE as u64,
            imported: HashMap::default(),
        };
        machine.pickle.root = machine.run();
        machine.pickle.size = machine.input.position();
        machine.pickle
    }
}

struct Machine<'a> {
    input: Input<'a>,
    pickle: Pickle,
    frame: Frame,
    depth: usize,
    strings_stay: bool,
    imported: HashMap<Text, usize>,
}

/// The state of one run, from the first opcode to STOP.
#[derive(Default)]
struct Frame {
    stack: Vec<Value>,
    marks: Vec<usize>,
    /// The last mark: nothing below it may be popped.
    floor: usize,
    /// Writers number their entries in order, so nearly all of them land here.
    memo: Vec<Value>,
    scattered_memo: HashMap<u64, Value>,
}

impl Machine<'_> {
    fn run(&mut self) -> Result<Value> {
        self.frame.stack.reserve(64);
        self.frame.memo.reserve(self.pickle.cells.capacity() / 2);
        loop {
            self.check_memory()?;
            let mut count = 0;
            let ended = self.run_a_while(&mut count);
            self.pickle.opcodes += count;
            if ended? {
                return self.pop();
            }
        }
    }

    /// Whether it has come to STOP.
    #[inline(always)]
    fn run_a_while(&mut self, count: &mut usize) -> Result<bool> {
        while *count < 1 << 12 {
            *count += 1;
            let opcode = self.input.byte()?;
            self.pickle.seen[usize::from(opcode)] = true;
            match opcode {
                b'.' => return Ok(true),
                _ => self.step(opcode)?,
            }
        }
        Ok(false)
    }

    /// Run one opcode. The comments are `pickletools`' names.
    #[inline(always)]
    fn step(&mut self, opcode: u8) -> Result<()> {
        let value = match opcode {
            b'N' => Value::None,
            0x88 => Value::True,
            0x89 => Value::False,
            b'K' => Value::Int(self.length::<1>()? as i64),
            b'M' => Value::Int(self.length::<2>()? as i64),
            b'J' => Value::Int(i32::from_le_bytes(self.input.array()?).into()),
            b'G' => Value::Float(u64::from_be_bytes(self.input.array()?)),
            0x8a => self.binary_integer::<1>()?, // LONG1
            0x8b => self.binary_integer::<4>()?, // LONG4
            b'I' | b'L' => self.decimal_integer()?,
            b'F' => Value::Float(self.parsed_line::<f64>()?.to_bits()),

            0x8c | b'U' => self.string::<1>(Encoding::Text)?,
            b'X' | b'T' => self.string::<4>(Encoding::Text)?,
            0x8d => self.string::<8>(Encoding::Text)?,
            b'C' => self.string::<1>(Encoding::Bytes)?,
            b'B' => self.string::<4>(Encoding::Bytes)?,
            0x8e | 0x96 => self.string::<8>(Encoding::Bytes)?, // BINBYTES8, BYTEARRAY8
            b'S' => self.string_line(Encoding::Quoted)?,
            b'V' => self.string_line(Encoding::RawUnicode)?,
            0x97 => Value::None, // NEXT_BUFFER: its bytes are outside the pickle

            b')' => Value::Tuple(Span::default()),
            0x85..=0x87 => Value::Tuple(self.cells(self.start_of_last(usize::from(opcode - 0x84))?)),
            b't' => Value::Tuple(self.marked_cells()?),
            0x91 => Value::FrozenSet(self.marked_cells()?),
            b']' => Value::List(self.list(Vec::new())),
            b'}' => Value::Dict(self.list(Vec::new())),
            0x8f => Value::Set(self.list(Vec::new())),
            b'l' | b'd' => {
                let start = self.pop_mark()?;
                let items = self.frame.stack.split_off(start);
                match opcode {
                    b'l' => Value::List(self.list(items)),
                    _ if items.len().is_multiple_of(2) => Value::Dict(self.list(items)),
                    _ => return Err(self.corrupt("a key has no value")),
                }
            }

            b'h' => self.recall::<1>()?, // BINGET
            b'j' => self.recall::<4>()?,
            b'g' => {
                let index = self.index_line()?;
                self.memoized(index)?
            }
            b'2' => self.top()?, // DUP

            b'c' => self.global_lines()?,
            0x93 => self.stack_global()?,
            0x82 => self.extension::<1>()?,
            0x83 => self.extension::<2>()?,
            0x84 => self.extension::<4>()?,
            b'R' | 0x81 => self.call(Value::None)?, // REDUCE, NEWOBJ
            0x92 => {
                let kwargs = self.pop()?; // NEWOBJ_EX
                self.call(kwargs)?
            }
            b'i' => {
                let callable = self.global_lines()?; // INST
                let args = Value::Tuple(self.marked_cells()?);
                self.object(Object { callable, args, ..Object::default() })
            }
            b'o' => {
                let all = self.marked_cells()?; // OBJ
                let count = all.length().checked_sub(1).ok_or_else(|| self.corrupt("an object has no class"))?;
                let args = Value::Tuple(Span::new(all.start() + 1, count));
                self.object(Object { callable: self.pickle.cells[all.start()], args, ..Object::default() })
            }
            b'Q' | b'P' => {
                let id = if opcode == b'Q' { self.pop()? } else { self.string_line(Encoding::Text)? };
                Value::Persistent(push(&mut self.pickle.persistent_ids, id))
            }

            _ => return self.step_without_value(opcode),
        };
        self.frame.stack.push(value);
        Ok(())
    }

    #[inline(always)]
    fn step_without_value(&mut self, opcode: u8) -> Result<()> {
        match opcode {
            b'q' => self.store::<1>(), // BINPUT
            b'r' => self.store::<4>(),
            b'p' => self.index_line().and_then(|index| self.memoize(index)),
            0x94 => self.memoize((self.frame.memo.len() + self.frame.scattered_memo.len()) as u64),
            b'(' => {
                self.frame.floor = self.frame.stack.len();
                self.frame.marks.push(self.frame.floor);
                Ok(())
            }
            b'a' => self.append(self.start_of_last(1)?),
            b'e' | 0x90 => self.pop_mark().and_then(|start| self.append(start)), // APPENDS, ADDITEMS
            b's' => self.assign(self.start_of_last(2)?),
            b'u' => self.pop_mark().and_then(|start| self.assign(start)),
            b'b' => self.build(),
            b'0' if self.frame.stack.len() > self.frame.floor => self.pop().map(drop),
            b'0' | b'1' => self.pop_mark().map(|start| self.frame.stack.truncate(start)),
            0x80 => {
                let protocol = self.input.byte()?;
                if self.depth == 0 {
                    self.pickle.protocol = protocol;
                }
                if protocol > HIGHEST_PROTOCOL { Err(self.corrupt("an unknown protocol")) } else { Ok(()) }
            }
            0x95 => self.input.skip(8),   // FRAME only tells a reader how much to buffer
            0x98 => self.top().map(drop), // READONLY_BUFFER
            _ => Err(self.corrupt("an unknown opcode")),
        }
    }

    #[inline(always)]
    fn length<const N: usize>(&mut self) -> Result<u64> {
        let mut bytes = [0; 8];
        bytes[..N].copy_from_slice(self.input.take(N as u32)?);
        Ok(u64::from_le_bytes(bytes))
    }

    fn short_line(&mut self) -> Result<&[u8]> {
        match self.input.line(LONGEST_KEPT)? {
            Line::Short(line) => Ok(line),
            Line::Long { offset, size } => Err(corrupt("a name or number of over 1,024 bytes", offset + size)),
        }
    }

    fn parsed_line<T: std::str::FromStr>(&mut self) -> Result<T> {
        parse(self.short_line()?).ok_or_else(|| self.corrupt("a malformed number"))
    }

    fn index_line(&mut self) -> Result<u64> {
        self.parsed_line::<i64>().map(i64::unsigned_abs)
    }

    fn decimal_integer(&mut self) -> Result<Value> {
        let line = self.short_line()?.to_vec();
        let digits = &plain_number(&line);
        Ok(match (&line[..], parse(digits)) {
            (b"00", _) => Value::False,
            (b"01", _) => Value::True,
            (_, Some(number)) => Value::Int(number),
            _ => {
                let bytes = literal::big_integer(digits).ok_or_else(|| self.corrupt("a malformed number"))?;
                Value::BigInt(keep(&mut self.pickle.bytes, &bytes))
            }
        })
    }

    fn binary_integer<const N: usize>(&mut self) -> Result<Value> {
        let size = self.length::<N>()?;
        let bytes = self.input.take(size as u32)?;
        if bytes.len() > 8 {
            let number = Value::BigInt(keep(&mut self.pickle.bytes, bytes));
            return self.check_memory().map(|()| number);
        }
        let mut extended = [if bytes.last().is_some_and(|&byte| byte >= 0x80) { 0xff } else { 0 }; 8];
        extended[..bytes.len()].copy_from_slice(bytes);
        Ok(Value::Int(i64::from_le_bytes(extended)))
    }

    #[inline(always)]
    fn string<const N: usize>(&mut self, encoding: Encoding) -> Result<Value> {
        let size = self.length::<N>()?;
        if size > LONGEST_KEPT as u64 {
            return self.step_over(size, encoding);
        }
        let (start, bytes) = (self.input.position() as usize, self.input.take(size as u32)?);
        let span = match self.strings_stay {
            true => Span::new(IN_SOURCE + start, bytes.len()),
            false => keep(&mut self.pickle.bytes, bytes),
        };
        Ok(if encoding == Encoding::Bytes { Value::Bytes(span) } else { Value::Text(span) })
    }

    fn string_line(&mut self, encoding: Encoding) -> Result<Value> {
        match self.input.line(LONGEST_KEPT)? {
            Line::Short(line) => match literal::decode(line, encoding) {
                Some(text) => Ok(Value::Text(keep(&mut self.pickle.bytes, &text))),
                None => Err(self.corrupt("a malformed string")),
            },
            Line::Long { offset, size } => Ok(self.payload(offset, size, encoding)),
        }
    }

    fn step_over(&mut self, size: u64, encoding: Encoding) -> Result<Value> {
        let offset = self.input.position();
        self.input.skip(size)?;
        Ok(self.payload(offset, size, encoding))
    }

    fn payload(&mut self, offset: u64, size: u64, encoding: Encoding) -> Value {
        Value::Payload(push(&mut self.pickle.payloads, Payload { offset, size, encoding }))
    }

    #[inline(always)]
    fn start_of_last(&self, count: usize) -> Result<usize> {
        match self.frame.stack.len().checked_sub(count) {
            Some(start) if start >= self.frame.floor => Ok(start),
            _ => Err(self.corrupt("too few values on the stack")),
        }
    }

    #[inline(always)]
    fn top(&self) -> Result<Value> {
        match self.frame.stack.last() {
            Some(&value) if self.frame.stack.len() > self.frame.floor => Ok(value),
            _ => Err(self.corrupt("too few values on the stack")),
        }
    }

    #[inline(always)]
    fn pop(&mut self) -> Result<Value> {
        let value = self.top()?;
        self.frame.stack.pop();
        Ok(value)
    }

    #[inline(always)]
    fn pop_mark(&mut self) -> Result<usize> {
        let start = self.frame.marks.pop().ok_or_else(|| self.corrupt("no mark on the stack"))?;
        self.frame.floor = self.frame.marks.last().copied().unwrap_or(0);
        Ok(start)
    }

    #[inline(always)]
    fn cells(&mut self, start: usize) -> Span {
        let span = Span::new(self.pickle.cells.len(), self.frame.stack.len() - start);
        self.pickle.cells.extend_from_slice(&self.frame.stack[start..]);
        self.frame.stack.truncate(start);
        span
    }

    #[inline(always)]
    fn marked_cells(&mut self) -> Result<Span> {
        self.pop_mark().map(|start| self.cells(start))
    }

    fn list(&mut self, items: Vec<Value>) -> usize {
        push(&mut self.pickle.lists, items)
    }

    #[inline(always)]
    fn object(&mut self, object: Object) -> Value {
        Value::Object(push(&mut self.pickle.objects, object))
    }

    #[inline(always)]
    fn call(&mut self, kwargs: Value) -> Result<Value> {
        let (args, callable) = (self.pop()?, self.pop()?);
        Ok(self.object(Object { callable, args, kwargs, ..Object::default() }))
    }

    /// The value that the items from `start` on are added to.
    fn target(&self, start: usize) -> Result<Value> {
        if start > self.frame.floor {
            Ok(self.frame.stack[start - 1])
        } else {
            Err(self.corrupt("items with no container"))
        }
    }

    fn append(&mut self, start: usize) -> Result<()> {
        let items = match self.target(start)? {
            Value::List(index) | Value::Set(index) => &mut self.pickle.lists[index],
            Value::Object(index) => &mut self.pickle.objects[index].items,
            other => return self.discard(other, start),
        };
        items.extend(self.frame.stack.drain(start..));
        Ok(())
    }

    fn assign(&mut self, start: usize) -> Result<()> {
        let entries = match self.target(start)? {
            _ if !(self.frame.stack.len() - start).is_multiple_of(2) => return Err(self.corrupt("a key has no value")),
            Value::Dict(index) => &mut self.pickle.lists[index],
            Value::Object(index) => &mut self.pickle.objects[index].entries,
            other => return self.discard(other, start),
        };
        entries.extend(self.frame.stack.drain(start..));
        Ok(())
    }

    /// No pickler writes these, but Python goes on after them, and so must we to see the imports that follow.
    #[cold]
    fn discard(&mut self, target: Value, start: usize) -> Result<()> {
        use Value::{Bytes, Global, List, Payload, Persistent};
        if start < self.frame.stack.len()
            && !matches!(target, Global(_) | Persistent(_) | List(_) | Bytes(_) | Payload(_))
        {
            return Err(self.corrupt("items with no container"));
        }
        self.frame.stack.truncate(start);
        Ok(())
    }

    fn build(&mut self) -> Result<()> {
        let state = self.pop()?;
        let Value::Object(index) = self.top()? else { return Ok(()) };
        self.pickle.objects[index].state = state;
        if self.pickle.known(self.pickle.objects[index].callable) == Known::JoblibArray {
            let data = self.joblib_data(state)?;
            self.pickle.objects[index].items = vec![data];
        }
        Ok(())
    }

    /// joblib writes an array's bytes between the opcodes, right after the wrapper that describes them.
    fn joblib_data(&mut self, state: Value) -> Result<Value> {
        let layout =
            numpy::joblib_layout(&self.pickle, state).ok_or_else(|| self.corrupt("a malformed joblib array"))?;
        let Some(size) = layout.size else { return self.nested_pickle() };
        if layout.padded {
            let padding = self.length::<1>()?;
            self.input.skip(padding)?;
        }
        self.step_over(size, Encoding::Bytes)
    }

    #[inline(never)]
    fn nested_pickle(&mut self) -> Result<Value> {
        if self.depth == DEEPEST_NESTING {
            return Err(refused!("joblib arrays are nested more than {DEEPEST_NESTING} deep"));
        }
        let outer = std::mem::take(&mut self.frame);
        self.depth += 1;
        let value = self.run();
        self.depth -= 1;
        self.frame = outer;
        value
    }

    #[inline(always)]
    fn memoize(&mut self, index: u64) -> Result<()> {
        let value = self.top()?;
        let Frame { memo, scattered_memo, .. } = &mut self.frame;
        if index == memo.len() as u64 && scattered_memo.is_empty() {
            memo.push(value);
        } else if let Some(slot) = memo.get_mut(index as usize) {
            *slot = value;
        } else {
            scattered_memo.insert(index, value);
        }
        Ok(())
    }

    #[inline(always)]
    fn store<const N: usize>(&mut self) -> Result<()> {
        let index = self.length::<N>()?;
        self.memoize(index)
    }

    #[inline(always)]
    fn recall<const N: usize>(&mut self) -> Result<Value> {
        let index = self.length::<N>()?;
        self.memoized(index)
    }

    #[inline(always)]
    fn memoized(&self, index: u64) -> Result<Value> {
        let value = self.frame.memo.get(index as usize).or_else(|| self.frame.scattered_memo.get(&index));
        value.copied().ok_or_else(|| self.corrupt("a reference to a value that was never stored"))
    }

    fn global_lines(&mut self) -> Result<Value> {
        let module = Text::new(escape(self.short_line()?));
        let global = Global::new(&module, &escape(self.short_line()?));
        Ok(self.import(global))
    }

    fn stack_global(&mut self) -> Result<Value> {
        let (Value::Text(name), Value::Text(module)) = (self.pop()?, self.pop()?) else {
            return Err(self.corrupt("a global whose name is no short string"));
        };
        Ok(self.import(Global::new(&escape(self.pickle.raw(module)), &escape(self.pickle.raw(name)))))
    }

    /// A global by its number in the writer's `copyreg` registry.
    fn extension<const N: usize>(&mut self) -> Result<Value> {
        let code = self.length::<N>()?;
        Ok(self.import(Global::new("<extension>", &code.to_string())))
    }

    fn import(&mut self, global: Global) -> Value {
        let Pickle { globals, bytes, .. } = &mut self.pickle;
        Value::Global(*self.imported.entry(global.path()).or_insert_with_key(|path| {
            bytes.extend(path.bytes()); // so that the name counts against the memory limit
            push(globals, global)
        }))
    }

    fn check_memory(&self) -> Result<()> {
        let Pickle { opcodes, bytes, objects, lists, globals, .. } = &self.pickle;
        let used = opcodes * size_of::<Value>()
            + bytes.len()
            + size_of_val(&objects[..])
            + size_of_val(&lists[..])
            + size_of_val(&globals[..]);
        if used > limits::PICKLE_MEMORY {
            return Err(refused!("the pickle's values need more than {} MiB", limits::PICKLE_MEMORY >> 20));
        }
        memory::reserve(used as u64)
    }

    #[cold]
    fn corrupt(&self, fault: &str) -> Error {
        corrupt(fault, self.input.position().saturating_sub(1))
    }
}

fn corrupt(fault: &str, position: u64) -> Error {
    damaged!("the pickle is corrupt: {fault} at byte {position}")
}

fn parse<T: std::str::FromStr>(line: &[u8]) -> Option<T> {
    str::from_utf8(&plain_number(line)).ok()?.parse().ok()
}

/// Without what Python allows around and between the digits.
fn plain_number(line: &[u8]) -> Vec<u8> {
    line.iter().copied().filter(|byte| !b" \t\r\x0b\x0c_+L".contains(byte)).collect()
}

#[inline(always)]
fn push<T>(pool: &mut Vec<T>, item: T) -> usize {
    pool.push(item);
    pool.len() - 1
}

fn keep(pool: &mut Vec<u8>, bytes: &[u8]) -> Span {
    pool.extend_from_slice(bytes);
    Span::new(pool.len() - bytes.len(), bytes.len())
}
