//! What a file's name promises. Content decides the format; a name only says whether a model was expected.

/// Suffixes that nothing but models use.
const MODELS_ONLY: &[&str] = &[
    "ptl",
    "pte",
    "ptd",
    "pt2",
    "etrecord",
    "pdmodel",
    "pdparams",
    "pdopt",
    "safetensors",
    "onnx",
    "gguf",
    "tflite",
    "keras",
    "mlmodel",
];
/// Suffixes that models share with other files: Portuguese text, Python path lists, TensorFlow 1 checkpoints.
const MOSTLY_MODELS: &[&str] = &["pt", "pth", "ckpt", "jit", "torchscript", "pkl", "pickle", "joblib", "h5", "hdf5"];
const COMPRESSED: &[&str] = &["gz", "z", "bz2", "xz", "lzma", "lz4"];

pub fn suffix(name: &str) -> &str {
    name.bytes().rposition(|byte| byte == b'.').map_or("", |dot| &name[dot + 1..])
}

pub fn has_suffix(name: &str, suffixes: &[&str]) -> bool {
    let suffix = suffix(name);
    suffixes.iter().any(|wanted| suffix.eq_ignore_ascii_case(wanted))
}

pub fn has_models_only_suffix(name: &str) -> bool {
    has_suffix(name, MODELS_ONLY) && !is_sidecar(name)
}

pub fn has_model_suffix(path: &str) -> bool {
    let name = uncompressed(path.rsplit('/').next().unwrap_or(path));
    let named_so = has_suffix(name, MODELS_ONLY)
        || has_suffix(name, MOSTLY_MODELS)
        || name.ends_with(".pth.tar")
        || matches!(name, "__model__" | "saved_model.pb")
        || (has_suffix(name, &["bin"]) && name.contains("model"));
    named_so && !is_sidecar(name)
}

/// `model.pkl` for `model.pkl.gz`.
pub fn uncompressed(name: &str) -> &str {
    name.rsplit_once('.').filter(|_| has_suffix(name, COMPRESSED)).map_or(name, |(stem, _)| stem)
}

/// macOS keeps a file's attributes in `._name` on disks that cannot hold them.
fn is_sidecar(name: &str) -> bool {
    name.starts_with("._")
}
