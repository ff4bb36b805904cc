//! Makes the structs of a model's rows, and their Arrow columns, from `modelindex.schema`.

use std::{env, fs, io, path::Path};

const SCHEMA: &str = "../../python/modelindex/schema.py";

/// A Python type, its Rust type, its column's builder, and what turns a reference to it into the builder's value.
const TYPES: &[[&str; 4]] = &[
    ["str", "Text", "Str", "|it| it.as_str()"],
    ["Message", "String", "Str", "|it| it.as_str()"],
    ["ErrorKind", "Text", "Str", "|it| it.as_str()"],
    ["Status", "Status", "Word", "|it| it.name()"],
    ["TensorRole", "super::roles::Role", "Word", "|it| it.name()"],
    ["bool", "bool", "Flag", "|it| *it"],
    ["int", "i64", "Int", "|it| *it"],
    ["float", "f64", "Real", "|it| *it"],
    ["Size", "u64", "Int", "|it| *it as i64"],
    ["Crc", "u32", "Int", "|it| i64::from(*it)"],
    ["Hash", "u64", "Hash", "|it| *it"],
    ["list[int]", "Shape", "Dimensions", "|it| it.as_slice()"],
    ["list[str]", "Vec<Text>", "Texts", "|it| it.as_slice()"],
];

/// Columns of text that has few distinct values.
const REPEATING: &[&str] = &["dtype", "device", "format", "framework", "key", "kind", "graph", "member"];

/// The columns of `artifacts` that describe the file, and so come from the crawl.
const FROM_THE_CRAWL: &[(&str, &str)] = &[
    ("path", "Str = path"),
    ("size_bytes", "Int = stamp.map(|stamp| stamp.size as i64)"),
    ("modified_at", "Time = stamp"),
    ("file_id", "Str = stamp.map(|stamp| stamp.file_id()).as_deref()"),
];

/// Fields that only readers use: the objects that a model's pickles have built, whether its root is a dict of dicts,
/// where its tensors' bytes lie, and the elements of a tensor whose storage holds another number of them.
const NOT_STORED: &[(&str, &str)] = &[
    ("Model", "objects: usize"),
    ("Model", "is_wrapped: bool"),
    ("Model", "places: super::values::Places"),
    ("Tensor", "sparse_values: Option<i64>"),
];

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed={SCHEMA}");
    let schema = fs::read_to_string(SCHEMA)?;
    let (mut rows, mut tables) = (String::new(), String::new());
    let (mut fields, mut columns, mut builders, mut pushes) = <(String, String, String, String)>::default();
    let mut noted = String::new();
    for (name, mut kind) in fields_of(&schema, "Artifact") {
        if let Some((plain, call)) = kind.strip_prefix("Annotated[").and_then(|rest| rest.split_once(", _")) {
            noted += &format!("self.{name} = self.{};\n", call.trim_end_matches(']'));
            kind = plain;
        }
        let listed = kind.strip_prefix("list[").and_then(|rest| rest.strip_suffix(']'));
        if let Some((_, column)) = FROM_THE_CRAWL.iter().find(|(known, _)| *known == name) {
            columns += &format!("{name}: {column},\n");
        } else if let Some(class) = listed.filter(|class| class.starts_with(char::is_uppercase)) {
            let (own_fields, own_columns): (String, String) = fields_of(&schema, class).map(translate).unzip();
            rows += &structure(class, "Clone, PartialEq, Eq, PartialOrd, Ord, Hash", &own_fields);
            tables += &table(&format!("{class}Rows"), &format!("(entry, row): (i64, &model::{class})"), &own_columns);
            fields += &format!("pub {name}: Vec<{class}>,\n");
            builders += &format!("{name}: {class}Rows,\n");
            pushes += &format!("model.{name}.iter().for_each(|row| self.{name}.push((entry, row)));\n");
        } else {
            let (field, column) = translate((name, kind));
            // Most are None, which is also their default in Python.
            if kind.ends_with(" | None") {
                fields += "#[serde(skip_serializing_if = \"Option::is_none\")]";
            }
            fields += &field;
            columns += &column;
        }
    }
    rows += &structure("Model", "", &fields);
    rows += &format!("impl Model {{ pub(crate) fn fill_noted_columns(&mut self) {{\n{noted}}} }}");
    tables += &table("Artifacts", "(entry, path, stamp, row): (i64, &str, Option<Stamp>, &Model)", &columns);
    tables += &format!(
        "tables!(ModelRows {{ artifacts: Artifacts, {builders} }});
        impl ModelRows {{
            pub fn push(&mut self, entry: i64, path: &str, stamp: Option<Stamp>, model: &Model) {{
                self.artifacts.push((entry, path, stamp, model));
                {pushes}
            }}
        }}"
    );
    let folder = env::var("OUT_DIR").expect("cargo sets it");
    fs::write(Path::new(&folder).join("rows.rs"), rows)?;
    fs::write(Path::new(&folder).join("columns.rs"), tables)
}

/// The name and type of each line `name: type` or `name: type = default` in a class, outside its docstrings.
fn fields_of<'a>(schema: &'a str, class: &str) -> impl Iterator<Item = (&'a str, &'a str)> {
    let (_, rest) = schema.split_once(&format!("\nclass {class}(")).expect("a listed row is a class of the schema");
    let body = rest.split("\n\n\n").next().unwrap_or(rest);
    body.split("\"\"\"").step_by(2).flat_map(str::lines).filter_map(|line| {
        let (name, rest) = line.strip_prefix("    ")?.split_once(": ")?;
        (!name.contains([' ', '('])).then(|| (name, rest.split(" = ").next().unwrap_or(rest)))
    })
}

/// A field of the struct, and a column of `table!`.
fn translate((name, kind): (&str, &str)) -> (String, String) {
    let optional = kind.strip_suffix(" | None");
    let plain = if kind.starts_with("Literal[") { "str" } else { optional.unwrap_or(kind) };
    let Some([_, rust, builder, convert]) = TYPES.iter().find(|row| row[0] == plain) else {
        panic!("{name}: add the type {plain} to TYPES in build.rs")
    };
    let builder = if REPEATING.contains(&name) { "Word" } else { builder };
    let (rust, value) = match optional {
        Some(_) => (format!("Option<{rust}>"), format!("row.{name}.as_ref()")),
        None => (rust.to_string(), format!("Some(&row.{name})")),
    };
    (format!("pub {name}: {rust},\n"), format!("{name}: {builder} = {value}.map({convert}),\n"))
}

fn structure(name: &str, traits: &str, fields: &str) -> String {
    let private = NOT_STORED.iter().filter(|(owner, _)| *owner == name);
    let private: String = private.map(|(_, field)| format!("#[serde(skip)] pub(crate) {field},\n")).collect();
    format!("#[derive(Debug, Default, Serialize, Deserialize, {traits})]\npub struct {name} {{\n{fields}{private}}}\n")
}

fn table(name: &str, input: &str, columns: &str) -> String {
    format!("table!({name}, |{input}| {{\nentry: Int = entry,\n{columns}}});\n")
}
