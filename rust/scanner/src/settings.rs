//! What the small files beside a model say of it: `files.settings`. Python's `modelindex.models` puts them together.

use serde_json::{Map, Value};

use crate::detect::magic::LFS_POINTER;
use crate::secrets::mask_text;
use crate::text::Text;
use crate::{Result, Source};

pub type Settings = Vec<(Text, Text)>;
type Object = Map<String, Value>;
type Found = Vec<(&'static str, Option<String>)>;

/// A config with a label for each of ImageNet's 21,000 classes has 2 MB.
const LARGEST_JSON: u64 = 16 << 20;
/// Of a model card and a Trainer's state, only the start is needed.
const START: u64 = 8 << 10;
/// Of a tokenizer, only the end is. A Git LFS pointer fits in it.
const END: u64 = 256;
const LONGEST_VALUE: usize = 500;
const BOM: &[u8] = b"\xef\xbb\xbf";

/// Empty for any other file.
pub fn read(source: &Source, path: &str) -> Result<Settings> {
    let mut names = path.rsplit('/');
    let json = |of: fn(&Object) -> Found| -> Result<Found> {
        Ok(match (source.size() <= LARGEST_JSON).then(|| source.read_all()).transpose()?.map(|text| parse(&text)) {
            Some(Ok(object)) => of(&object),
            Some(Err(error)) if error.is_eof() => vec![("fault", Some("is truncated".into()))],
            Some(Err(error)) => vec![("fault", Some(format!("is not valid JSON, at line {}", error.line())))],
            None => Vec::new(),
        })
    };
    let found = match (names.next().unwrap_or(path), names.next(), names.nth(2)) {
        ("config.json", ..) => json(config)?,
        ("adapter_config.json", ..) => json(adapter)?,
        ("model_index.json", ..) => json(pipeline)?,
        ("modules.json", ..) => modules(&source.peek(0, START)?),
        ("tokenizer.json" | "tokenizer_config.json", ..) => {
            tokenizer(&source.peek(source.size().saturating_sub(END), END)?)
        }
        ("trainer_state.json", ..) => trainer_state(&source.peek(0, START)?),
        ("README.md", ..) => model_card(&String::from_utf8_lossy(&source.peek(0, START)?)),
        ("MLmodel", ..) => mlflow(&String::from_utf8_lossy(&source.peek(0, START)?)),
        ("config.pbtxt", ..) => vec![("server", Some("triton".into()))],
        _ if source.size() <= 41 && path.contains("models--") && path.contains("/refs/") => {
            vec![("revision", Some(String::from_utf8_lossy(&source.read_all()?).trim().into()))]
        }
        (.., Some("manifests")) if source.size() <= START => {
            parse(&source.read_all()?).map(|manifest| ollama(&manifest)).unwrap_or_default()
        }
        _ => Vec::new(),
    };
    let kept = |value: &String| (1..=LONGEST_VALUE).contains(&value.len());
    Ok(found.into_iter().filter_map(|(key, value)| Some((key.into(), mask_text(value.filter(kept)?).into()))).collect())
}

/// Python also writes and reads `NaN` and `Infinity`.
fn parse(text: &[u8]) -> serde_json::Result<Object> {
    let text = text.strip_prefix(BOM).unwrap_or(text);
    serde_json::from_slice(text)
        .or_else(|_| serde_json::from_str(&String::from_utf8_lossy(text).replace("NaN", "0").replace("Infinity", "0")))
}

fn text(object: &Object, key: &str) -> Option<String> {
    let value = object.get(key)?;
    value.get(0).unwrap_or(value).as_str().map(Into::into)
}

fn config(config: &Object) -> Found {
    let architecture =
        ["architectures", "_class_name", "architecture", "model_type"].into_iter().find_map(|key| text(config, key));
    // Code of its own, or a config within the config, may use these numbers in any way.
    let is_plain = config.contains_key("model_type")
        && !["auto_map", "padded_vocab_size", "text_config", "vision_config", "encoder", "decoder"]
            .iter()
            .any(|key| config.contains_key(*key));
    let positive = |value: &Value| value.as_i64().filter(|number| *number > 0);
    let agreed = |is_wanted: fn(&str) -> bool| {
        let mut numbers = config.iter().filter(|(key, _)| is_wanted(key)).filter_map(|(_, value)| positive(value));
        numbers.next().filter(|first| is_plain && numbers.all(|other| other == *first)).map(|it| it.to_string())
    };
    let has_depth = ["num_hidden_layers", "n_layer", "n_layers", "num_layers", "encoder_layers"]
        .iter()
        .any(|key| config.contains_key(*key) && config.contains_key("vocab_size"));
    let layers = agreed(|key| (key.ends_with("_layers") || key == "n_layer") && key != "max_window_layers");
    vec![
        ("loaded_from", text(config, "_name_or_path").filter(|_| architecture.is_some())),
        ("architecture", architecture),
        ("layers", layers.filter(|_| has_depth)),
        ("vocabulary", agreed(|key| key == "vocab_size" || key.ends_with("coder_vocab_size"))),
    ]
}

fn adapter(config: &Object) -> Found {
    vec![("architecture", text(config, "peft_type")), ("base_model", text(config, "base_model_name_or_path"))]
}

/// `components` are those that have weights.
fn pipeline(index: &Object) -> Found {
    let weightless = ["Scheduler", "Tokenizer", "Processor", "Extractor", "Guid", "Watermark"];
    let has_weights = |entry: &Value| {
        entry.get(1).and_then(Value::as_str).is_some_and(|class| !weightless.iter().any(|word| class.contains(word)))
    };
    let components = index.iter().filter(|(name, entry)| !name.starts_with('_') && has_weights(entry));
    let components: Vec<_> = components.map(|(name, _)| name.as_str()).collect();
    let architecture = text(index, "_class_name");
    vec![
        ("components", architecture.is_some().then(|| components.join(" "))),
        ("architecture", architecture),
        ("loaded_from", text(index, "_name_or_path")),
    ]
}

/// `components` are the modules of sentence-transformers that cannot load without their folder.
fn modules(list: &[u8]) -> Found {
    let modules: Vec<Object> = serde_json::from_slice(list.strip_prefix(BOM).unwrap_or(list)).unwrap_or_default();
    let is_needed = |kind: String| kind.ends_with(".Pooling") || kind.ends_with(".Dense");
    let needed = modules.iter().filter(|module| text(module, "type").is_some_and(is_needed));
    let folders: Vec<_> = needed.filter_map(|module| text(module, "path")).filter(|it| !it.contains(' ')).collect();
    vec![("components", Some(folders.join(" ")))]
}

fn tokenizer(end: &[u8]) -> Found {
    let fault = match end.trim_ascii_end() {
        // Keras saves its tokenizer as JSON within a JSON string.
        [.., b'}'] | [.., b'}', b'"'] => return Vec::new(),
        _ if end.starts_with(LFS_POINTER) => "is a Git LFS pointer: run `git lfs pull`",
        _ => "is truncated, or is not JSON in UTF-8",
    };
    vec![("fault", Some(fault.into()))]
}

/// Its keys are sorted, so these come before the log, which may have megabytes.
fn trainer_state(start: &[u8]) -> Found {
    let end = memchr::memmem::find(start, b"\"log_history\"");
    let closed = end.map(|end| [&start[..end], b"\"\": 0}"].concat());
    let Ok(state) = parse(closed.as_deref().unwrap_or(start)) else { return Vec::new() };
    let best = text(&state, "best_model_checkpoint");
    vec![
        ("epoch", state.get("epoch").and_then(Value::as_f64).map(|epoch| epoch.to_string())),
        ("step", state.get("global_step").and_then(Value::as_i64).map(|step| step.to_string())),
        ("best_checkpoint", best.and_then(|path| path.trim_end_matches('/').rsplit('/').next().map(Into::into))),
    ]
}

/// A top-level key's value in YAML, or the first of its list.
fn yaml_value(yaml: &str, key: &str) -> Option<String> {
    let mut lines = yaml.lines();
    let value = lines.find_map(|line| line.strip_prefix(key)?.strip_prefix(':'))?;
    let value = match value.split(" #").next()?.trim() {
        "" => lines.find(|line| !line.trim().is_empty())?.trim_start().strip_prefix("- ")?,
        value => value.strip_prefix('[').map_or(Some(value), |list| list.split([',', ']']).next())?,
    };
    Some(value.trim().trim_matches(['"', '\'']).to_owned()).filter(|value| !["null", "~"].contains(&value.as_str()))
}

fn model_card(card: &str) -> Found {
    let Some(rest) = card.trim_start_matches('\u{feff}').trim_start().strip_prefix("---") else { return Vec::new() };
    let header = rest.split("\n---").next().unwrap_or(rest);
    let license = yaml_value(header, "license");
    let named = license.as_ref().filter(|license| *license == "other").and_then(|_| yaml_value(header, "license_name"));
    vec![("license", named.or(license)), ("base_model", yaml_value(header, "base_model"))]
}

/// `data` is the file or folder that holds the model itself.
fn mlflow(yaml: &str) -> Found {
    let lines = yaml.lines().filter_map(|line| line.strip_prefix("    "));
    let flavors = lines.collect::<Vec<_>>().join("\n");
    let data = ["model_path", "model_data", "pickled_model", "python_model", "data"];
    vec![("data", data.into_iter().find_map(|key| yaml_value(&flavors, key)))]
}

fn ollama(manifest: &Object) -> Found {
    let mut layers = manifest.get("layers").and_then(Value::as_array).into_iter().flatten();
    let weights = layers.find(|layer| layer["mediaType"] == "application/vnd.ollama.image.model");
    vec![("blob", weights.and_then(|layer| layer["digest"].as_str()).map(|digest| digest.replace(':', "-")))]
}
