//! `bytecode.pkl`: `(version, function, ...)`, where a function is `(qualified name, ((key, table), ...)[, schema])`.

use std::collections::BTreeSet;

use memchr::memmem;

use crate::error::{damaged, refused};
use crate::pickle::{Pickle, Value};
use crate::rows::model::Operator;
use crate::text::Text;
use crate::{Model, Result};

/// torch 1.6 wrote no number, and its loader takes that as 3.
const UNNUMBERED_VERSION: i64 = 3;
/// Functions may share their tables, so the work is not bounded by the pickle's size.
const MOST_OPERATORS: usize = 1_000_000;
const MOST_INSTRUCTIONS: usize = 50_000_000;
const MOST_TYPE_BYTES: usize = 200_000_000;

/// Read the version and the operators, and give the names of the root class's methods.
pub fn read(pickle: &Pickle, root_class: &str, model: &mut Model) -> Result<Vec<Text>> {
    let (version, functions) = match pickle.items(pickle.root()?) {
        [Value::Int(version), functions @ ..] => (*version, functions),
        functions @ [Value::Tuple(_), ..] => (UNNUMBERED_VERSION, functions),
        _ => return Err(damaged!("it holds neither a version nor functions")),
    };
    model.bytecode_version = Some(version);
    let (mut methods, mut operator_count, mut instruction_count) = (Vec::new(), 0, 0);
    let (mut kinds_of_type, mut type_bytes) = (BTreeSet::new(), 0);
    for &function in functions {
        let &[name, tables, ..] = pickle.items(function) else { return Err(damaged!("a function has no code")) };
        let name = pickle.label(name).ok_or_else(|| damaged!("a function has no name"))?;
        let method = name.strip_prefix(root_class).and_then(|rest| rest.strip_prefix('.')).map(Text::from);
        methods.extend(method.clone());
        let (operators, instructions) = (table(pickle, tables, "operators")?, table(pickle, tables, "instructions")?);
        operator_count += operators.len();
        instruction_count += instructions.len();
        if operator_count > MOST_OPERATORS || instruction_count > MOST_INSTRUCTIONS {
            return Err(refused!("it has over {MOST_OPERATORS} operators or {MOST_INSTRUCTIONS} instructions"));
        }
        model.operators.extend(list_operators(pickle, method.unwrap_or(name), operators, instructions)?);
        let mut defined = false;
        for &entry in table(pickle, tables, "types").unwrap_or_default() {
            let name = pickle.text(entry);
            type_bytes += name.len() + 1;
            if type_bytes > MOST_TYPE_BYTES {
                return Err(refused!("its types take over {MOST_TYPE_BYTES} bytes"));
            }
            kinds_of_type.extend(kind_of_type(name, &mut defined));
        }
    }
    for kind in kinds_of_type {
        model.note("bytecode_type", kind);
    }
    Ok(methods)
}

/// What the lite loader's parser must support to read a type that names a Python class. `defined` tells whether an
/// earlier type of the function spelled out a named tuple, which later ones may then refer to.
fn kind_of_type(name: &[u8], defined: &mut bool) -> Option<&'static str> {
    const ROOT: &[u8] = b"__torch__.";
    let starts = memchr::memchr_iter(b'_', name).filter_map(|at| name[at..].strip_prefix(ROOT));
    let mut classes = starts.filter(|class| !class.starts_with(b"torch.classes.")).peekable();
    classes.peek()?;
    *defined |= memmem::find(name, b"[NamedTuple").is_some();
    Some(if classes.any(|class| class.starts_with(b"torch.")) {
        "torch_named_tuple" // the parser takes all of `torch.` for custom classes
    } else if *defined {
        "named_tuple"
    } else {
        "undefined_class"
    })
}

fn table<'a>(pickle: &'a Pickle, tables: Value, key: &str) -> Result<&'a [Value]> {
    let found = pickle.items(tables).iter().take(8).find_map(|&pair| match *pickle.items(pair) {
        [name, table] if pickle.text(name) == key.as_bytes() => Some(pickle.items(table)),
        _ => None,
    });
    found.ok_or_else(|| damaged!("a function has no table of {key}"))
}

/// An operator is `(name, overload[, arguments given])`, and may be listed again for each call or argument count.
fn list_operators(pickle: &Pickle, graph: Text, table: &[Value], instructions: &[Value]) -> Result<Vec<Operator>> {
    let operator = |&entry: &Value| {
        let &[name, overload, ref arguments @ ..] = pickle.items(entry) else { return None };
        let (mut name, overload) = (pickle.label(name)?, pickle.label(overload)?);
        if !overload.is_empty() {
            name.extend([".", &overload]);
        }
        let arguments = arguments.first().and_then(|count| count.int()).filter(|count| *count >= 0);
        Some(Operator { graph: Some(graph.clone()), name, count: 0, delegate: None, arguments })
    };
    let mut operators: Vec<_> =
        table.iter().map(operator).collect::<Option<_>>().ok_or_else(|| damaged!("an operator has no name"))?;
    for &instruction in instructions {
        if let &[opcode, Value::Int(index), ..] = pickle.items(instruction)
            && matches!(pickle.text(opcode), b"OP" | b"OPN")
        {
            let called = usize::try_from(index).ok().and_then(|index| operators.get_mut(index));
            called.ok_or_else(|| damaged!("{graph} calls operator {index} of {}", table.len()))?.count += 1;
        }
    }
    operators.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    operators.dedup_by(|again, first| {
        let same = again.name == first.name;
        if same {
            first.count += again.count;
            first.arguments = first.arguments.max(again.arguments);
        }
        same
    });
    Ok(operators)
}
