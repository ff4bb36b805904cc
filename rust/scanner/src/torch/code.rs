//! TorchScript's source files: the methods of a class, and the operators and syntax that the code uses.

use std::collections::BTreeSet;

use compact_str::{CompactStringExt, ToCompactString};
use foldhash::HashMap;

use super::archive::Archive;
use crate::error::damaged;
use crate::pickle::Global;
use crate::rows::model::Operator;
use crate::text::{Text, escape};
use crate::{Model, Result};

pub fn file_of(class: &Global) -> String {
    format!("code/{}.py", class.module().replace('.', "/"))
}

pub fn methods(archive: &Archive, class: &Global) -> Result<Vec<Text>> {
    let file = file_of(class);
    let code = archive.read(&file)?;
    let code = code.read_all()?;
    let declares =
        |line: &[u8]| line.strip_prefix(b"class ").is_some_and(|rest| identifier(rest) == class.name().as_bytes());
    let mut lines = lines(&code).skip_while(|line| !declares(line));
    lines.next().ok_or_else(|| damaged!("{file} has no class {}", class.name()))?;
    let body = lines.take_while(|line| line.is_empty() || line.starts_with(b" "));
    Ok(body.filter_map(|line| defined(line.strip_prefix(b"  ")?)).collect())
}

/// torch 1.1 wrote a module's methods at the top level of its file.
pub fn functions(code: &[u8]) -> Vec<Text> {
    lines(code).filter_map(defined).collect()
}

/// List the operators that the code names. Overloads would need type inference.
pub fn list_operators(archive: &Archive, model: &mut Model) -> Result<()> {
    let rows = note_calls_and_syntax(archive, model)?.into_iter().map(|(name, calls)| Operator {
        graph: None,
        name,
        count: calls.count,
        delegate: None,
        arguments: Some(calls.arguments),
    });
    model.operators.extend(rows);
    Ok(())
}

/// Note what a compiler must know to load the code, and give its calls in the order of their names.
pub fn note_calls_and_syntax(archive: &Archive, model: &mut Model) -> Result<Vec<(Text, Calls)>> {
    let mut usage = Usage::default();
    for (name, _) in archive.members().filter(|(name, _)| name.starts_with("code/") && name.ends_with(".py")) {
        usage.read(&archive.read(name)?.read_all()?);
    }
    usage.calls.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    let mut signatures = String::new();
    for (name, calls) in &usage.calls {
        signatures.extend([name, "(", &calls.arguments.to_compact_string()]);
        signatures.extend(calls.keywords.iter().flat_map(|keyword| [",", keyword]));
        signatures.push_str(") ");
    }
    if !signatures.is_empty() {
        model.note("script_calls", signatures.trim_end());
    }
    for syntax in usage.syntax {
        model.note("script_syntax", syntax);
    }
    Ok(usage.calls)
}

/// All the calls of one operator.
#[derive(Default)]
pub struct Calls {
    count: i64,
    /// The most that one call passes.
    arguments: i64,
    keywords: BTreeSet<Text>,
}

#[derive(Default)]
struct Usage {
    calls: Vec<(Text, Calls)>,
    positions: HashMap<Text, usize>,
    syntax: BTreeSet<&'static str>,
}

/// A call whose closing bracket is still to come.
struct OpenCall {
    position: usize,
    depth: usize,
    commas: i64,
}

impl Usage {
    fn read(&mut self, code: &[u8]) {
        let (mut at, mut depth, mut open) = (0, 0usize, Vec::<OpenCall>::new());
        while let Some(&byte) = code.get(at) {
            let start = at;
            at += 1;
            match byte {
                b' ' | b'\n' => {}
                b'"' => at += string_length(&code[at..]),
                b'(' | b'[' | b'{' => depth += 1,
                b',' => {
                    if let Some(call) = open.last_mut().filter(|call| call.depth == depth) {
                        call.commas += 1;
                    }
                }
                b')' | b']' | b'}' => {
                    if let Some(call) = open.pop_if(|call| call.depth == depth) {
                        let ends_in_argument = !matches!(code[..start].trim_ascii_end(), [.., b'(' | b',']);
                        let most = &mut self.calls[call.position].1.arguments;
                        *most = (call.commas + i64::from(ends_in_argument)).max(*most);
                    }
                    depth = depth.saturating_sub(1);
                }
                _ if is_identifier(byte) => {
                    at += code[at..].iter().take_while(|&&byte| is_identifier(byte) || byte == b'.').count();
                    let (name, rest) = (&code[start..at], &code[at..]);
                    if code[..start].ends_with(b".") {
                        continue;
                    }
                    match (rest.first(), open.last()) {
                        (Some(b'('), _) => {
                            if name == b"torch.device" && rest.starts_with(b"(\"cuda") {
                                self.syntax.insert("cuda_device");
                            }
                            let position = operator_named(name).map(|operator| self.count(operator));
                            open.extend(position.map(|position| OpenCall { position, depth: depth + 1, commas: 0 }));
                        }
                        (Some(b'='), Some(call)) if call.depth == depth => {
                            self.calls[call.position].1.keywords.insert(escape(name).as_ref().into());
                        }
                        _ => self.syntax.extend(syntax_named(name, rest)),
                    }
                }
                _ => {}
            }
        }
    }

    fn count(&mut self, operator: Text) -> usize {
        let position = *self.positions.entry(operator).or_insert_with_key(|operator| {
            self.calls.push((operator.clone(), Calls::default()));
            self.calls.len() - 1
        });
        self.calls[position].1.count += 1;
        position
    }
}

/// `torch.NAME` is `aten::NAME` and `ops.SPACE.NAME` is `SPACE::NAME`.
fn operator_named(name: &[u8]) -> Option<Text> {
    let (space, name) = match name.strip_prefix(b"torch.") {
        Some(name) => ("aten", str::from_utf8(name).ok()?),
        None => str::from_utf8(name.strip_prefix(b"ops.")?).ok()?.split_once('.')?,
    };
    (!name.contains('.')).then(|| [space, "::", name].concat_compact())
}

/// Parts of the language that older compilers reject.
fn syntax_named(name: &[u8], rest: &[u8]) -> Option<&'static str> {
    match (name, rest) {
        (b"NoneType", _) => Some("NoneType"),
        (b"Union", [b'[', ..]) => Some("Union"),
        (b"Await", [b'[', ..]) => Some("Await"),
        (b"Enum", [b')', b':', ..]) => Some("Enum"),
        ([b'0'..=b'9', .., b'j'], _) => Some("complex"),
        (b"__buffers__", _) => Some("__buffers__"),
        (b"__forward_hooks__", _) => Some("__forward_hooks__"),
        (b"__forward_pre_hooks__", _) => Some("__forward_pre_hooks__"),
        _ => None,
    }
}

/// Up to and including the closing quote.
pub fn string_length(text: &[u8]) -> usize {
    let mut at = 0;
    while let Some(found) = text.get(at..).and_then(|rest| memchr::memchr3(b'"', b'\\', b'\n', rest)) {
        at += found + 1;
        if text[at - 1] != b'\\' {
            return at;
        }
        at += 1;
    }
    text.len()
}

pub fn lines(code: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut start = 0;
    let ends = memchr::memchr_iter(b'\n', code).chain([code.len()]);
    ends.map(move |end| &code[std::mem::replace(&mut start, end + 1)..end])
}

fn defined(line: &[u8]) -> Option<Text> {
    Some(escape(identifier(line.strip_prefix(b"def ")?)).as_ref().into())
}

pub fn identifier(text: &[u8]) -> &[u8] {
    &text[..text.iter().take_while(|&&byte| is_identifier(byte)).count()]
}

#[inline]
pub fn is_identifier(byte: u8) -> bool {
    const TABLE: [bool; 256] = {
        let (mut table, mut byte) = ([true; 256], 0u8);
        while byte.is_ascii() {
            table[byte as usize] = byte.is_ascii_alphanumeric() || byte == b'_';
            byte += 1;
        }
        table
    };
    TABLE[usize::from(byte)]
}

#[cfg(test)]
mod tests {
    use super::Usage;

    fn read(code: &str) -> Usage {
        let mut usage = Usage::default();
        usage.read(code.as_bytes());
        usage
    }

    fn arguments(usage: &Usage) -> Vec<(&str, i64)> {
        usage.calls.iter().map(|(name, calls)| (name.as_str(), calls.arguments)).collect()
    }

    #[test]
    fn calls_leave_out_strings_and_qualified_functions() {
        let code = r#"torch.add(ops.prim.Print("torch.mul(\",", x), __torch__.torch.nn.relu((self).ops.a.b(x, y)))"#;
        assert_eq!(arguments(&read(code)), [("aten::add", 2), ("prim::Print", 2)]);
    }

    #[test]
    fn arguments_are_counted_at_the_depth_of_their_call() {
        let usage = read("torch.zeros([1, 2], dtype=f(a, b=1), ) torch.zeros({1: 2, 3: 4}) torch.seed()");
        assert_eq!(arguments(&usage), [("aten::zeros", 2), ("aten::seed", 0)]);
        assert_eq!(Vec::from_iter(&usage.calls[0].1.keywords), ["dtype"]);
    }

    #[test]
    fn syntax_is_not_found_in_strings_or_attributes() {
        assert!(read(r#"x = "NoneType" y = self.NoneType z = (Union)[0] f(Enum)"#).syntax.is_empty());
        let usage = read("class A(Enum):\n  x : Union[int, NoneType]");
        assert_eq!(Vec::from_iter(usage.syntax), ["Enum", "NoneType", "Union"]);
    }
}
