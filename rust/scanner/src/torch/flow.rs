//! Follows TorchScript's code from a module's methods, on stand-ins: which operators it calls with which constants,
//! and which attributes it reads. Nothing is computed.

use std::rc::Rc;

use compact_str::CompactStringExt;
use foldhash::{HashMap, HashSet};
use memchr::memmem;

use super::code::{identifier, is_identifier, lines, string_length};
use crate::pickle::{Pickle, Value};
use crate::text::Text;

const MOST_STEPS: usize = 20_000_000;
const DEEPEST: usize = 200;

#[derive(Clone, PartialEq, Default)]
pub enum Item<'a> {
    #[default]
    Unknown,
    Bool(bool),
    /// True, because a module's `training` attribute is.
    Training,
    Number(f64),
    /// A string, or a name that is no variable.
    Word(&'a [u8]),
    /// With its path, which is empty for the root.
    Module(Rc<Text>, Value),
    /// What the call with this number gave.
    Result(usize),
}

/// Whether a statement runs.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Reach {
    Never,
    Maybe,
    Always,
}

pub struct Call<'a> {
    /// As the code spells it: `torch.dropout`, `ops.prepacked.conv2d_clamp_run`.
    pub operator: &'a [u8],
    pub arguments: Vec<Item<'a>>,
    pub module: Rc<Text>,
    pub reach: Reach,
    /// Of its result.
    pub uses: usize,
}

pub struct Flow<'a> {
    /// By the qualifier of what they define.
    files: &'a HashMap<String, Vec<u8>>,
    data: &'a Pickle,
    pub calls: Vec<Call<'a>>,
    /// The paths of the attributes that were read.
    pub read: HashSet<Text>,
    /// Those that went where they cannot be followed, so that all below them may be read.
    pub escaped: HashSet<Text>,
    steps: usize,
    depth: usize,
}

#[derive(Clone)]
struct Scope<'a> {
    variables: HashMap<&'a [u8], Item<'a>>,
    module: Rc<Text>,
    reach: Reach,
    /// This branch was chosen by a `training` attribute that is true.
    is_training: bool,
}

impl<'a> Flow<'a> {
    pub fn new(files: &'a HashMap<String, Vec<u8>>, data: &'a Pickle) -> Self {
        let (read, escaped) = Default::default();
        Self { files, data, calls: Vec::new(), read, escaped, steps: 0, depth: 0 }
    }

    pub fn is_complete(&self) -> bool {
        self.steps <= MOST_STEPS
    }

    pub fn run(&mut self, root: Value, method: &str, reach: Reach) {
        let scope = Scope { variables: HashMap::default(), module: Rc::default(), reach, is_training: false };
        let result = self.call_method(Item::Module(Rc::default(), root), method.as_bytes(), Vec::new(), &scope);
        self.consume(result);
    }

    fn call_method(
        &mut self,
        receiver: Item<'a>,
        name: &[u8],
        mut arguments: Vec<Item<'a>>,
        scope: &Scope,
    ) -> Item<'a> {
        let class = match &receiver {
            Item::Module(_, value) => self.data.object(*value).and_then(|object| self.data.global(object.callable)),
            _ => None,
        };
        let code = class.and_then(|class| {
            let body = self.after(self.files.get(class.module())?, &[b"class ", class.name().as_bytes(), b"("])?;
            self.after(&body[..memmem::find(body, b"\nclass ").unwrap_or(body.len())], &[b"  def ", name, b"("])
        });
        let module = if let Item::Module(path, _) = &receiver { path.clone() } else { scope.module.clone() };
        arguments.insert(0, receiver);
        self.enter(code, arguments, module, scope)
    }

    fn call_function(&mut self, name: &'a [u8], arguments: Vec<Item<'a>>, scope: &Scope) -> Item<'a> {
        if name.starts_with(b"torch.") || name.starts_with(b"ops.") {
            if name == b"torch.__not__" && matches!(arguments[..], [Item::Bool(_) | Item::Training]) {
                return Item::Bool(arguments[0] == Item::Bool(false));
            }
            if !matches!(name, b"torch.dim" | b"torch.size") {
                arguments.iter().for_each(|argument| self.consume(argument.clone()));
            }
            let (module, reach) = (scope.module.clone(), scope.reach);
            self.calls.push(Call { operator: name, arguments, module, reach, uses: 0 });
            return Item::Result(self.calls.len() - 1);
        }
        match (name, &arguments[..]) {
            (b"getattr", [object, Item::Word(name)]) => self.attribute(object.clone(), name),
            (b"annotate" | b"unchecked_cast", [_, value]) => value.clone(),
            _ => {
                let code = str::from_utf8(name)
                    .ok()
                    .and_then(|name| name.rsplit_once('.'))
                    .and_then(|(file, name)| self.after(self.files.get(file)?, &[b"def ", name.as_bytes(), b"("]));
                self.enter(code, arguments, scope.module.clone(), scope)
            }
        }
    }

    /// What follows the words, where they start a line.
    fn after(&mut self, code: &'a [u8], words: &[&[u8]]) -> Option<&'a [u8]> {
        let words = words.concat();
        self.steps += code.len() / 256;
        let start = memmem::find_iter(code, &words).find(|&at| at == 0 || code[at - 1] == b'\n')?;
        Some(&code[start + words.len()..])
    }

    /// The code starts with the parameters, one to a line.
    fn enter(&mut self, code: Option<&'a [u8]>, arguments: Vec<Item<'a>>, module: Rc<Text>, outer: &Scope) -> Item<'a> {
        let Some(code) = code else { return self.forget(arguments) };
        let mut scope = Scope { variables: HashMap::default(), module, reach: outer.reach, is_training: false };
        let (mut lines, mut arguments) = (lines(code).peekable(), arguments.into_iter());
        for line in lines.by_ref() {
            scope.variables.insert(identifier(line.trim_ascii_start()), arguments.next().unwrap_or_default());
            if line.ends_with(b":") {
                break;
            }
        }
        let depth = lines.peek().map_or(1, |line| indent(line).max(1));
        let body: Vec<_> = lines.take_while(|line| indent(line) >= depth).collect();
        self.steps += body.len();
        self.block(&body, &mut scope)
    }

    /// Gives what it returns.
    fn block(&mut self, mut lines: &[&'a [u8]], scope: &mut Scope<'a>) -> Item<'a> {
        let mut result = Item::Unknown;
        self.depth += 1;
        while let (Some((line, body)), true) = (statement(&mut lines), self.step()) {
            if let Some(mut condition) = line.strip_prefix(b"if ") {
                let has_else = lines.first().is_some_and(|next| next.trim_ascii_start() == b"else:");
                let otherwise = has_else.then(|| statement(&mut lines)).flatten().map_or(&[][..], |(_, body)| body);
                let condition = self.expression(&mut condition, scope);
                self.branch(&condition, [body, otherwise], scope);
            } else if let Some(mut value) = line.strip_prefix(b"return ") {
                result = self.expression(&mut value, scope);
            } else if let Some(at) = assignment(line) {
                let (mut target, mut value) = (&line[..at], &line[at + 3..]);
                let value = match self.expression(&mut value, scope) {
                    Item::Bool(true) if scope.is_training => Item::Training,
                    value => value,
                };
                let name = identifier(target);
                if name.len() == at || target[name.len()..].starts_with(b" :") {
                    scope.variables.insert(name, value);
                } else if target.contains(&b',') {
                    self.consume(value);
                    target.split(|&byte| byte == b',').for_each(|name| _ = scope.variables.remove(name.trim_ascii()));
                } else {
                    self.consume(value);
                    self.expression(&mut target, scope);
                }
            } else {
                self.expression(&mut &line[..], scope);
                self.branch(&Item::Unknown, [body, &[]], scope);
            }
        }
        self.depth -= 1;
        result
    }

    /// A branch that is not taken is followed too, since what it reads is needed in the other mode.
    fn branch(&mut self, condition: &Item, bodies: [&[&'a [u8]]; 2], scope: &mut Scope<'a>) {
        if bodies[0].is_empty() {
            return;
        }
        let taken = match condition {
            Item::Bool(true) | Item::Training => Some(0),
            Item::Bool(false) => Some(1),
            _ => None,
        };
        self.steps += scope.variables.len();
        let mut ends = [0, 1].map(|side| {
            let mut inner = scope.clone();
            let reach = taken.map_or(Reach::Maybe, |taken| if taken == side { Reach::Always } else { Reach::Never });
            inner.reach = if reach < scope.reach { reach } else { scope.reach };
            inner.is_training |= side == 0 && *condition == Item::Training;
            self.block(bodies[side], &mut inner);
            inner.variables
        });
        scope.variables = std::mem::take(&mut ends[taken.unwrap_or(0)]);
        for (name, other) in std::mem::take(&mut ends[1 - taken.unwrap_or(0)]) {
            let own = scope.variables.entry(name).or_default();
            if *own != other && (taken.is_none() || matches!(other, Item::Module(..))) {
                let lost = if taken.is_none() { std::mem::take(own) } else { Item::Unknown };
                self.forget([lost, other]);
            }
        }
    }

    /// Up to a comma or a closing bracket. Any operator makes it unknown.
    fn expression(&mut self, code: &mut &'a [u8], scope: &Scope<'a>) -> Item<'a> {
        let mut item = None;
        self.depth += 1;
        while !matches!(code.trim_ascii_start(), [] | [b',' | b')' | b']' | b'}', ..] | [b':']) && self.step() {
            *code = code.trim_ascii_start();
            let next = self.term(code, scope);
            item = Some(match item {
                Some(before) => self.forget([before, next]),
                None => next,
            });
        }
        *code = code.trim_ascii_start();
        self.depth -= 1;
        item.unwrap_or_default()
    }

    fn term(&mut self, code: &mut &'a [u8], scope: &Scope<'a>) -> Item<'a> {
        let (whole, name) = (*code, identifier(code));
        let dotted = || &whole[..whole.iter().take_while(|&&byte| is_identifier(byte) || byte == b'.').count()];
        let (mut item, length) = match (whole[0], name) {
            (b'"', _) => {
                let length = string_length(&whole[1..]);
                (Item::Word(&whole[1..length.max(1)]), length + 1)
            }
            (b'(' | b'[' | b'{', _) => match &self.list(code, scope)[..] {
                [only] if whole[0] == b'(' => (only.clone(), 0),
                items => (self.forget(items.iter().cloned()), 0),
            },
            (_, b"") => (Item::Unknown, 1),
            (_, b"True" | b"False") => (Item::Bool(name == b"True"), name.len()),
            (b'0'..=b'9', _) => {
                let number = str::from_utf8(dotted()).ok().and_then(|text| text.parse().ok());
                (number.map_or(Item::Unknown, Item::Number), dotted().len())
            }
            _ => {
                scope.variables.get(name).map_or((Item::Word(dotted()), dotted().len()), |it| (it.clone(), name.len()))
            }
        };
        *code = &code[length..];
        while self.step() {
            item = match (*code, item) {
                ([b'.', rest @ ..], item) => {
                    let name = identifier(rest);
                    *code = &rest[name.len()..];
                    if code.starts_with(b"(") {
                        let arguments = self.list(code, scope);
                        self.call_method(item, name, arguments, scope)
                    } else {
                        self.attribute(item, name)
                    }
                }
                ([b'(', ..], Item::Word(name)) => {
                    let arguments = self.list(code, scope);
                    self.call_function(name, arguments, scope)
                }
                (_, item) => return item,
            };
        }
        Item::Unknown
    }

    /// The items between two brackets.
    fn list(&mut self, code: &mut &'a [u8], scope: &Scope<'a>) -> Vec<Item<'a>> {
        let mut items = Vec::new();
        while let [b'(' | b'[' | b'{' | b',', rest @ ..] = *code {
            *code = rest.trim_ascii_start();
            if !self.is_complete() || code.starts_with(b")") {
                break;
            }
            items.push(self.expression(code, scope));
        }
        *code = code.get(1..).unwrap_or_default();
        items
    }

    fn attribute(&mut self, object: Item<'a>, name: &[u8]) -> Item<'a> {
        let (Item::Module(parent, value), Ok(name)) = (&object, str::from_utf8(name)) else { return Item::Unknown };
        let state = self.data.object(*value).map(|object| object.state).unwrap_or_default();
        self.steps += self.data.entries(state).len() / 16;
        let Some(value) = self.data.get(state, name) else { return self.forget([object]) };
        let path: Text = if parent.is_empty() { name.into() } else { [parent.as_str(), ".", name].concat_compact() };
        self.read.insert(path.clone());
        match value {
            Value::True if name == "training" => Item::Training,
            Value::False if name == "training" => Item::Bool(false),
            Value::Float(bits) => Item::Number(f64::from_bits(bits)),
            _ if is_module(self.data, value) => Item::Module(path.into(), value),
            _ => self.forget([Item::Module(path.into(), value)]),
        }
    }

    fn consume(&mut self, item: Item) {
        match item {
            Item::Module(path, _) => _ = self.escaped.insert((*path).clone()),
            Item::Result(call) => self.calls[call].uses += 1,
            _ => {}
        }
    }

    fn forget(&mut self, items: impl IntoIterator<Item = Item<'a>>) -> Item<'a> {
        items.into_iter().for_each(|item| self.consume(item));
        Item::Unknown
    }

    fn step(&mut self) -> bool {
        self.steps += if self.depth > DEEPEST || self.calls.len() > MOST_STEPS / 20 { MOST_STEPS } else { 1 };
        self.is_complete()
    }
}

pub fn is_module(data: &Pickle, value: Value) -> bool {
    data.object(value).is_some_and(|object| {
        matches!(object.state, Value::Dict(_))
            && data.global(object.callable).is_some_and(|class| class.module().starts_with("__torch__"))
    })
}

/// Take a line and those that are indented below it.
fn statement<'a, 'b>(lines: &mut &'b [&'a [u8]]) -> Option<(&'a [u8], &'b [&'a [u8]])> {
    let (line, rest) = lines.split_first()?;
    let depth = indent(line);
    let body;
    (body, *lines) = rest.split_at(rest.iter().take_while(|below| indent(below) > depth).count());
    Some((line.trim_ascii_start(), body))
}

fn assignment(line: &[u8]) -> Option<usize> {
    line.windows(3).take_while(|bytes| bytes[0] != b'"').position(|bytes| bytes == b" = ")
}

fn indent(line: &[u8]) -> usize {
    line.iter().take_while(|&&byte| byte == b' ').count()
}
