//! The format table, which Python and SQL read too, and what a file's name promises.
//!
//! Content decides a file's format. A name only says how far a model was expected.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Serialize;

use crate::Model;

/// Raise it when every file must be read again: for a new format, or for a new column of all formats.
pub const READER_VERSION: u32 = 3;

/// How far a name promises a model, and so what becomes of a file whose content is of no known format.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Trust {
    /// It holds a part of a model, which another file names. Only a pointer or a server's reply is damaged.
    Part,
    /// Many other files have it. Only a pointer or a server's reply is damaged.
    Weak,
    /// An empty file and zeros are damaged too.
    Possible,
    /// And the rule `unrecognized` reports any other content.
    Likely,
    /// Any other content is damaged.
    Certain,
}

use Trust::{Certain, Likely, Part, Possible, Weak};

#[derive(Serialize)]
pub struct Format {
    pub name: &'static str,
    /// Empty for a format that many frameworks use.
    pub framework: &'static str,
    /// In lower case. One with no leading dot is a whole name.
    pub suffixes: &'static [(&'static str, Trust)],
    /// `module:function` below `modelindex.formats`; empty if the scanner reads the format itself.
    pub decoder: &'static str,
    /// The runtimes' loaders that are asked about it.
    pub loaders: &'static [&'static str],
    /// Raise it when a release finds other facts in this format, and the next crawl reads its files again.
    pub revision: u32,
    /// The functions that load it. The first is the one that its suffixes promise.
    pub calls: &'static [&'static str],
}

macro_rules! formats {
    ($($id:ident = $name:literal, $framework:literal, $suffixes:tt, $decoder:literal, $loaders:tt, $revision:literal
        $(=> $($call:literal),+)?;)*) => {
        $(pub const $id: Format = Format {
            name: $name, framework: $framework, suffixes: &$suffixes, decoder: $decoder, loaders: &$loaders,
            revision: $revision, calls: &[$($($call),+)?],
        };)*
        pub const FORMATS: &[Format] = &[$($id),*];
    };
}

formats! {
    TORCHSCRIPT = "torchscript", "torch", [(".jit", Likely), (".torchscript", Likely)], "", ["torch", "torch-lite"], 0
        => "torch.jit.load", "torch.load";
    TORCH_LITE = "torch_lite", "torch", [(".ptl", Certain)], "", ["torch", "torch-lite"], 0
        => "torch.jit.mobile._load_for_lite_interpreter", "torch.jit.load", "torch.load";
    TORCH_LITE_FLATBUFFER = "torch_lite_flatbuffer", "torch", [],
        "torch.lite_flatbuffer:decode", ["torch", "torch-lite"], 0
        => "torch.jit.load", "torch.jit.mobile._load_for_lite_interpreter";
    TORCH_CHECKPOINT = "torch_checkpoint", "torch",
        [(".pt", Likely), (".pth", Likely), (".ckpt", Likely), (".pth.tar", Likely), (".bin", Weak),
            ("pytorch_model.bin", Likely), ("adapter_model.bin", Likely)], "", ["torch", "numpy"], 0 => "torch.load";
    TORCH_LEGACY = "torch_legacy", "torch", [], "", ["torch", "numpy"], 0 => "torch.load";
    TORCH_PACKAGE = "torch_package", "torch", [], "", ["torch"], 0 => "torch.package.PackageImporter";
    TORCH_EXPORT = "torch_export", "torch", [(".pt2", Certain)], "torch.pt2:decode", ["torch"], 0
        => "torch.export.load";
    TORCH_DISTRIBUTED = "torch_distributed", "torch", [(".distcp", Part)], "torch.distributed:decode", [], 0
        => "torch.distributed.checkpoint.load";
    PICKLE = "pickle", "", [(".pkl", Possible), (".pickle", Possible), (".joblib", Possible)],
        "", ["scikit-learn", "numpy"], 0 => "pickle.load";

    EXECUTORCH_PTE = "executorch_pte", "executorch", [(".pte", Certain)],
        "executorch.pte:decode_program", ["executorch"], 0 => "executorch.runtime.Runtime.load_program";
    EXECUTORCH_PTD = "executorch_ptd", "executorch", [(".ptd", Certain)],
        "executorch.pte:decode_data", ["executorch"], 0 => "ExecuTorch's FlatTensorDataMap";
    EXECUTORCH_BUNDLED = "executorch_bundled", "executorch", [(".bpte", Certain)],
        "executorch.pte:decode_bundle", ["executorch"], 0 => "ExecuTorch's BundledModule";
    ETRECORD = "etrecord", "executorch", [(".etrecord", Certain)], "executorch.etrecord:decode", ["executorch"], 0
        => "executorch.devtools.parse_etrecord";

    PADDLE_PROGRAM = "paddle_program", "paddle",
        [(".pdmodel", Certain), ("__model__", Possible), (".pdiparams", Part), ("__params__", Part)],
        "paddle.program:decode", ["paddle"], 0 => "paddle.jit.load";
    PADDLE_PIR = "paddle_pir", "paddle", [], "paddle.pir:decode", ["paddle"], 0 => "paddle.jit.load";
    PADDLE_LITE = "paddle_lite", "paddle", [(".nb", Weak)], "paddle.lite:decode", [], 0
        => "paddlelite.lite.MobileConfig";
    PADDLE_CHECKPOINT = "paddle_checkpoint", "paddle", [(".pdparams", Certain), (".pdopt", Certain)], "", [], 0
        => "paddle.load";
    PADDLE_DISTRIBUTED = "paddle_distributed", "paddle", [], "paddle.checkpoint:decode_distributed", [], 0;

    SAFETENSORS = "safetensors", "", [(".safetensors", Certain)], "", [], 0
        => "safetensors.safe_open";
    GGUF = "gguf", "ggml", [(".gguf", Certain)], "", [], 0 => "llama.cpp";
    GGML = "ggml", "ggml", [(".ggml", Possible)], "", [], 0;
    NPZ = "npz", "numpy", [(".npz", Weak)], "npz:decode", [], 0 => "numpy.load";
    ONNX = "onnx", "onnx", [(".onnx", Certain), (".onnx.data", Part), (".onnx_data", Part)], "onnx:decode", ["onnxruntime"], 0
        => "onnx.load";
    ORT = "ort", "onnx", [(".ort", Certain)], "ort:decode", ["onnxruntime"], 0 => "onnxruntime.InferenceSession";
    OPENVINO = "openvino", "openvino", [], "openvino:decode", [], 0 => "openvino.Core.read_model";
    TFLITE = "tflite", "tensorflow", [(".tflite", Certain)], "tflite:decode", ["litert", "tflite-runtime"], 0
        => "the LiteRT interpreter";
    SAVED_MODEL = "saved_model", "tensorflow", [("saved_model.pb", Possible)], "tensorflow.saved_model:decode", [], 0
        => "tf.saved_model.load";
    GRAPH_DEF = "graph_def", "tensorflow", [(".pb", Weak)], "tensorflow.graph_def:decode", [], 0
        => "tf.import_graph_def";
    TF_CHECKPOINT = "tf_checkpoint", "tensorflow", [], "tensorflow.checkpoint:decode", [], 0
        => "tf.train.load_checkpoint";
    KERAS = "keras", "keras", [(".keras", Certain)], "keras:decode", [], 0 => "keras.saving.load_model";
    HDF5 = "hdf5", "", [(".h5", Possible), (".hdf5", Possible)], "keras:decode_hdf5", [], 0 => "h5py.File";
    COREML = "coreml", "coreml", [(".mlmodel", Certain), ("model.mil", Weak), ("model.espresso.net", Weak)],
        "coreml:decode", [], 0 => "coremltools.models.MLModel";
    XGBOOST = "xgboost", "xgboost", [(".ubj", Weak), (".xgb", Possible)], "trees:decode_xgboost", [], 0
        => "xgboost.Booster";
    LIGHTGBM = "lightgbm", "lightgbm", [(".lgb", Possible)], "trees:decode_lightgbm", [], 0 => "lightgbm.Booster";

    // Its decoder gives it the format `paddle_checkpoint`.
    PADDLE_TENSOR = "paddle_tensor", "paddle", [], "paddle.checkpoint:decode_tensor", [], 0;
    // These two are no models. Their readers give them the format of the incomplete model that they stand for.
    DISTRIBUTED_SHARD = "distributed_shard", "torch", [], "torch.distributed:decode_shard", [], 0;
    SHARD_INDEX = "shard_index", "", [], "", [], 0;
    // Its decoder declines it, or leaves it with no format.
    EMPTY_WEIGHTS = "empty_weights", "", [], "placeholder:decode", [], 0;
}

const COMPRESSED: &[&str] = &["gz", "z", "bz2", "xz", "lzma", "lz4", "zst", "zstd"];
/// Models that no decoder reads, or their parts. They count as [`Weak`].
const OTHER_MODELS: &[&str] = &[
    "npy",
    "msgpack",
    "ot",
    "model",
    "engine",
    "plan",
    "trt",
    "caffemodel",
    "params",
    "weights",
    "t7",
    "cbm",
    "task",
    "litertlm",
    "llamafile",
    "mnn",
    "rknn",
    "dlc",
    "hef",
    "sav",
    "pmml",
    "index",
    "data-00000-of-00001",
    "sft",
];
const TARS: &[&str] = &["tar", "tgz", "tbz2", "txz", "tzst"];
const OTHER_ARCHIVES: &[&str] =
    &["zip", "apk", "aab", "aar", "ipa", "jar", "whl", "mar", "nemo", "pyz", "pex", "7z", "rar"];

impl Format {
    /// A model of this format, with no facts yet.
    pub fn model(&self) -> Model {
        let framework = (!self.framework.is_empty()).then(|| self.framework.into());
        Model { format: Some(self.name.into()), framework, ..Model::default() }
    }

    /// Whether a name has one of its suffixes.
    pub fn names(&self, name: &str) -> bool {
        self.suffixes.iter().any(|(suffix, _)| ends_with(name, suffix))
    }
}

/// By their last letter. Each file's name is looked up several times.
static SUFFIXES: LazyLock<BTreeMap<u8, Vec<(&str, Trust)>>> = LazyLock::new(|| {
    let mut by_letter = BTreeMap::<_, Vec<_>>::new();
    for &(suffix, trust) in FORMATS.iter().flat_map(|format| format.suffixes) {
        by_letter.entry(suffix.as_bytes()[suffix.len() - 1].to_ascii_lowercase()).or_default().push((suffix, trust));
    }
    by_letter
});

/// None for a name that promises nothing, such as the `._name` in which macOS keeps a file's attributes.
pub fn trust(path: &str) -> Option<Trust> {
    let whole = path.rsplit('/').next().filter(|name| !name.starts_with("._"))?;
    let name = uncompressed(whole);
    let suffixes = SUFFIXES.get(&name.bytes().last()?.to_ascii_lowercase()).into_iter().flatten();
    let trust = suffixes.filter(|(suffix, _)| ends_with(name, suffix)).map(|&(_, trust)| trust).max();
    let trust = trust.or_else(|| has_suffix(name, OTHER_MODELS).then_some(Weak))?;
    Some(match trust {
        Weak if has_suffix(name, &["bin"]) && name.contains("model") => Possible,
        _ => trust,
    })
}

pub fn has_model_suffix(path: &str) -> bool {
    trust(path) >= Some(Possible)
}

pub fn has_archive_suffix(name: &str) -> bool {
    has_suffix(name, OTHER_ARCHIVES) || has_tar_suffix(name)
}

pub fn has_tar_suffix(name: &str) -> bool {
    has_suffix(name, TARS) || name.rsplit_once('.').is_some_and(|(stem, _)| has_suffix(stem, &["tar"]))
}

fn ends_with(name: &str, suffix: &str) -> bool {
    let start = if suffix.starts_with('.') { name.len().saturating_sub(suffix.len()) } else { 0 };
    name.as_bytes()[start..].eq_ignore_ascii_case(suffix.as_bytes())
}

pub fn suffix(name: &str) -> &str {
    name.bytes().rposition(|byte| byte == b'.').map_or("", |dot| &name[dot + 1..])
}

pub fn has_suffix(name: &str, suffixes: &[&str]) -> bool {
    let suffix = suffix(name);
    suffixes.iter().any(|wanted| suffix.eq_ignore_ascii_case(wanted))
}

/// `model.pkl` for `model.pkl.gz`.
pub fn uncompressed(name: &str) -> &str {
    name.rsplit_once('.').filter(|_| has_suffix(name, COMPRESSED)).map_or(name, |(stem, _)| stem)
}
