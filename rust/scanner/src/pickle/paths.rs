//! Every path from a pickle's root to a tensor. Keys, attribute names and indexes are joined by dots.

use super::numpy::Array;
use super::tensor::{Composite, Tensor};
use super::{Known, Pickle, Value};
use crate::error::refused;
use crate::rows::optimizer;
use crate::{Result, limits};

/// Where `torch.nn.Module` keeps its children. `state_dict` leaves these out of its names, and so do we.
const MODULE_DICTS: [&[u8]; 3] = [b"_parameters", b"_buffers", b"_modules"];

pub enum Leaf {
    Tensor(Tensor),
    Composite(Composite),
    /// With the number of its object, which all of its names share.
    Array(usize, Array),
    /// A persistent id outside any tensor.
    Persistent(Value),
}

/// What the path to a tensor leads through. The greatest counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Within {
    Model,
    Buffers,
    Optimizer,
}

/// Call `found(name, within, leaf)` under each name of each tensor below `root`.
pub fn find_tensors(
    pickle: &Pickle,
    root: Value,
    prefix: &str,
    mut found: impl FnMut(&str, Within, &Leaf) -> Result<()>,
) -> Result<()> {
    let marks = vec![Mark::Open; pickle.cells.len() + pickle.lists.len() + pickle.objects.len()];
    let mut search = Search {
        pickle,
        marks,
        levels: Vec::new(),
        name: prefix.into(),
        root_length: prefix.len(),
        leaves: 0,
        cycles: 0,
    };
    let (mut next, mut steps, mut name_bytes) = (Some(Child { value: root, within: Within::Model }), 0, 0);
    while let Some(Child { value, within }) = next {
        match &leaf(pickle, value, &mut steps) {
            Some(leaf) => {
                search.leaves += 1;
                name_bytes += search.name.len();
                found(&search.name, within, leaf)?;
            }
            None => search.enter(value, within),
        }
        next = search.next_child(&mut steps);
        if steps > limits::TENSOR_SEARCH_STEPS || name_bytes.max(search.name.len()) > limits::TENSOR_NAME_BYTES {
            return Err(refused!("the pickle's shared references expand to too many paths"));
        }
    }
    Ok(())
}

#[inline(always)]
fn leaf(pickle: &Pickle, value: Value, steps: &mut u64) -> Option<Leaf> {
    if let Some(tensor) = pickle.tensor(value) {
        return Some(Leaf::Tensor(tensor));
    }
    if let Some(composite) = pickle.composite(value, steps) {
        return Some(Leaf::Composite(composite));
    }
    // Paddle writes a tensor as `tuple((variable name, array))`.
    let value = match pickle.call(value, Known::Tuple).and_then(|args| args.first()).map(|&pair| pickle.items(pair)) {
        Some(&[Value::Text(_), array]) => array,
        _ => pickle.unwrapped(value),
    };
    match value {
        Value::Object(number) => {
            pickle.array(value).or_else(|| pickle.masked_array(value)).map(|array| Leaf::Array(number, array))
        }
        _ => pickle.persistent_id(value).map(Leaf::Persistent),
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Mark {
    Open,
    OnPath,
    /// Not worth entering again: it holds no tensor, or it is part of a cycle, where paths would never end.
    Closed,
}

struct Child {
    value: Value,
    within: Within,
}

/// How the children of a container are named.
#[derive(Clone, Copy)]
enum Naming {
    Index,
    Key,
    /// Python 2 gave an `OrderedDict` a list of `[key, value]` lists.
    Pair,
    /// The child stands for its parent, as the state of an object does.
    Same,
}

struct Level<'a> {
    children: &'a [Value],
    naming: Naming,
    next: usize,
    name_length: usize,
    within: Within,
    /// Of the container that this level finishes: its mark, and the counts of leaves and cycles when it was entered.
    closes: Option<(usize, usize, usize)>,
}

struct Search<'a> {
    pickle: &'a Pickle,
    marks: Vec<Mark>,
    levels: Vec<Level<'a>>,
    name: String,
    root_length: usize,
    leaves: usize,
    cycles: usize,
}

impl<'a> Search<'a> {
    fn enter(&mut self, value: Value, within: Within) {
        let pickle = self.pickle;
        let value = pickle.unwrapped(value);
        let (cells, lists) = (pickle.cells.len(), pickle.lists.len());
        let mark = match value {
            Value::Tuple(span) | Value::FrozenSet(span) if span.length() > 0 => span.start(),
            Value::List(index) | Value::Dict(index) | Value::Set(index) => cells + index,
            Value::Object(index) => cells + lists + index,
            _ => return,
        };
        match self.marks[mark] {
            Mark::Open => self.marks[mark] = Mark::OnPath,
            Mark::OnPath => return self.cycles += 1,
            Mark::Closed => return,
        }
        let within = if is_optimizer_state(pickle, value) { Within::Optimizer } else { within };
        let (name_length, mut closes) = (self.name.len(), Some((mark, self.leaves, self.cycles)));
        let mut push = |children: &'a [Value], naming| {
            self.levels.push(Level { children, naming, next: 0, name_length, within, closes: closes.take() });
        };
        let Some(object) = pickle.object(value) else {
            return match value {
                Value::Dict(_) => push(pickle.entries(value), Naming::Key),
                _ => push(pickle.items(value), Naming::Index),
            };
        };
        // The last one pushed is searched first.
        match pickle.items(object.state) {
            slots @ [Value::None | Value::Dict(_), Value::Dict(_)] if !is_script_class(pickle, object.callable) => {
                push(slots, Naming::Same);
            }
            _ => push(std::slice::from_ref(&object.state), Naming::Same),
        }
        push(&object.entries, Naming::Key);
        push(&object.items, Naming::Index);
        push(pickle.entries(object.kwargs), Naming::Key);
        match (pickle.known(object.callable), pickle.items(object.args)) {
            (Known::OrderedDict, &[pairs]) => push(pickle.items(pairs), Naming::Pair),
            (Known::Tuple | Known::Set, items) => push(items, Naming::Same),
            (_, args) => push(args, Naming::Index),
        }
    }

    /// The next value that could hold a tensor, with `name` set to its path.
    fn next_child(&mut self, steps: &mut u64) -> Option<Child> {
        let pickle = self.pickle;
        loop {
            *steps += 1;
            let level = self.levels.last_mut()?;
            let index = level.next;
            level.next += 1;
            let (key, value) = match (level.naming, level.children.get(index)) {
                (Naming::Key, _) if 2 * index < level.children.len() => {
                    (Some(level.children[2 * index]), level.children[2 * index + 1])
                }
                (Naming::Key, _) | (_, None) => {
                    if let Some((mark, leaves, cycles)) = self.levels.pop()?.closes {
                        let worth_another_visit = self.leaves > leaves && self.cycles == cycles;
                        self.marks[mark] = if worth_another_visit { Mark::Open } else { Mark::Closed };
                    }
                    continue;
                }
                (Naming::Index, Some(&value)) => (Some(Value::Int(index as i64)), value),
                (Naming::Same, Some(&value)) => (None, value),
                (Naming::Pair, Some(&pair)) => match *pickle.items(pair) {
                    [key, value] => (Some(key), value),
                    _ => continue,
                },
            };
            if !matches!(
                value,
                Value::Object(_)
                    | Value::Dict(_)
                    | Value::List(_)
                    | Value::Tuple(_)
                    | Value::Set(_)
                    | Value::FrozenSet(_)
                    | Value::Persistent(_)
            ) {
                continue;
            }
            let mut within = level.within;
            self.name.truncate(level.name_length);
            match key.map(|key| pickle.text(key)) {
                Some(b"_buffers") => within = within.max(Within::Buffers),
                Some(key) if optimizer::is_key(key) => within = Within::Optimizer,
                _ => {}
            }
            if let Some(key) = key.filter(|&key| !MODULE_DICTS.contains(&pickle.text(key))) {
                self.push_name(key);
            }
            return Some(Child { value, within });
        }
    }

    fn push_name(&mut self, key: Value) {
        if self.name.len() > self.root_length {
            self.name.push('.');
        }
        self.pickle.write_key(key, &mut self.name);
    }
}

/// What `Optimizer.state_dict` returns, under whatever name it was saved.
fn is_optimizer_state(pickle: &Pickle, value: Value) -> bool {
    pickle.entries(value).len() <= 32 && ["param_groups", "state"].iter().all(|key| pickle.get(value, key).is_some())
}

/// A TorchScript class has no slots: a tuple is what its `__getstate__` returned.
fn is_script_class(pickle: &Pickle, class: Value) -> bool {
    pickle.global(class).is_some_and(|class| class.module().starts_with("__torch__"))
}
