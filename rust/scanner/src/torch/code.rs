//! TorchScript's source files: the methods of a class, and the operators that the code names.

use compact_str::format_compact;
use foldhash::HashMap;

use super::archive::Archive;
use crate::error::damaged;
use crate::model::Operator;
use crate::pickle::Global;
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

/// `torch.NAME(` is `aten::NAME` and `ops.SPACE.NAME(` is `SPACE::NAME`. Overloads would need type inference.
pub fn list_operators(archive: &Archive, model: &mut Model) -> Result<()> {
    let mut counts: HashMap<Text, i64> = HashMap::default();
    for (name, _) in archive.members().filter(|(name, _)| name.starts_with("code/") && name.ends_with(".py")) {
        for operator in calls(&archive.read(name)?.read_all()?) {
            *counts.entry(operator).or_default() += 1;
        }
    }
    let rows =
        counts.into_iter().map(|(name, count)| Operator { graph: None, name, count, delegate: None, arguments: None });
    model.operators.extend(rows);
    model.operators.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    Ok(())
}

fn calls(code: &[u8]) -> impl Iterator<Item = Text> {
    let mut at = 0;
    std::iter::from_fn(move || {
        loop {
            at += memchr::memchr2(b'(', b'"', &code[at..])? + 1;
            if code[at - 1] == b'"' {
                at += string_length(&code[at..]);
            } else if let Some(operator) = operator_named(&code[..at - 1]) {
                return Some(operator);
            }
        }
    })
}

/// The operator that the dotted name at the end of `before` stands for.
fn operator_named(before: &[u8]) -> Option<Text> {
    let start = before.iter().rposition(|&byte| !is_identifier(byte) && byte != b'.').map_or(0, |at| at + 1);
    let name = &before[start..];
    let (space, name) = match name.strip_prefix(b"torch.") {
        Some(name) => ("aten", str::from_utf8(name).ok()?),
        None => str::from_utf8(name.strip_prefix(b"ops.")?).ok()?.split_once('.')?,
    };
    (!name.contains('.')).then(|| format_compact!("{space}::{name}"))
}

/// Up to and including the closing quote.
fn string_length(text: &[u8]) -> usize {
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

fn lines(code: &[u8]) -> impl Iterator<Item = &[u8]> {
    code.split(|&byte| byte == b'\n')
}

fn defined(line: &[u8]) -> Option<Text> {
    Some(escape(identifier(line.strip_prefix(b"def ")?)).as_ref().into())
}

fn identifier(text: &[u8]) -> &[u8] {
    &text[..text.iter().take_while(|&&byte| is_identifier(byte)).count()]
}

fn is_identifier(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii()
}

#[cfg(test)]
mod tests {
    #[test]
    fn calls_leave_out_strings_and_qualified_functions() {
        let code = br#"_0 = torch.add(ops.prim.Print("torch.mul(\"", x), __torch__.torch.nn.functional.relu(self.ops.a.b(x)))"#;
        assert_eq!(super::calls(code).collect::<Vec<_>>(), ["aten::add", "prim::Print"]);
    }
}
