//! The names that a pickle imports, and the few whose meaning the scanner knows.

use crate::rows::dtype;
use crate::text::Text;

pub struct Global {
    path: Text,
    module_length: usize,
    pub known: Known,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Known {
    /// `(storage, offset, shape, strides, ...)`
    Tensor,
    /// The same, with the dtype as argument 6.
    TypedTensor,
    SparseTensor,
    MetaTensor,
    /// `(function, class, its arguments, attributes)`
    TensorSubclass,
    /// `(class, dtype, shape, ...)`: a subclass with no storage, whose attributes hold its data.
    WrapperSubclass,
    /// `(buffer, sizes, strides, offsets)`
    NestedTensor,
    /// `({"values", "offsets", "_ragged_idx", ...})`
    JaggedTensor,
    /// A storage class, or in the earliest files a tensor class, with its dtype.
    Storage(&'static str),
    /// A storage given as the bytes of a whole legacy stream.
    EmbeddedStorage,
    /// Stands for its first argument: a parameter, a `torch.Size`, a container with a TorchScript type.
    Wrapper,
    OrderedDict,
    Tuple,
    Set,
    /// Bytes, as protocols 0 to 2 write them: text, to be encoded as Latin-1.
    Encode,
    NumpyDtype,
    NumpyReconstruct,
    NumpyFromBuffer,
    NumpyMasked,
    NumpyScalar,
    JoblibArray,
    Other,
}

impl Global {
    pub fn new(module: &str, name: &str) -> Self {
        let mut path = Text::with_capacity(module.len() + 1 + name.len());
        path.extend([module, ".", name]);
        Self { path, module_length: module.len(), known: known(module, name) }
    }

    pub fn path(&self) -> Text {
        self.path.clone()
    }

    pub fn module(&self) -> &str {
        &self.path[..self.module_length]
    }

    pub fn name(&self) -> &str {
        &self.path[self.module_length + 1..]
    }
}

fn known(module: &str, name: &str) -> Known {
    match (module, name) {
        ("torch._utils", "_rebuild_tensor" | "_rebuild_tensor_v2" | "_rebuild_qtensor") => Known::Tensor,
        ("torch._utils", "_rebuild_tensor_v3") => Known::TypedTensor,
        ("torch._utils", "_rebuild_sparse_tensor" | "_rebuild_sparse_csr_tensor") => Known::SparseTensor,
        ("torch._utils", "_rebuild_meta_tensor_no_storage") => Known::MetaTensor,
        ("torch._utils", "_rebuild_wrapper_subclass") => Known::WrapperSubclass,
        ("torch._utils", "_rebuild_nested_tensor") => Known::NestedTensor,
        ("torch.nested._internal.nested_tensor", "_rebuild_njt") => Known::JaggedTensor,
        ("torch._tensor" | "torch.tensor", "_rebuild_from_type" | "_rebuild_from_type_v2") => Known::TensorSubclass,
        ("torch._utils", "_rebuild_parameter" | "_rebuild_parameter_with_state")
        | ("torch._utils", "_rebuild_device_tensor_from_numpy" | "_rebuild_device_tensor_from_cpu_tensor")
        | ("torch.nn.parameter", "Parameter")
        | ("torch", "Size")
        | ("torch.jit._pickle", "restore_type_tag" | "build_intlist" | "build_tensorlist")
        | ("torch.jit._pickle", "build_doublelist" | "build_boollist") => Known::Wrapper,
        ("torch.storage", "_load_from_bytes") => Known::EmbeddedStorage,
        ("torch" | "torch.cuda" | "torch.storage", _) => (name.strip_suffix("Storage").or(name.strip_suffix("Tensor")))
            .and_then(dtype::of_torch_class)
            .map_or(Known::Other, Known::Storage),
        ("collections", "OrderedDict") => Known::OrderedDict,
        ("builtins" | "__builtin__", "tuple") => Known::Tuple,
        ("builtins" | "__builtin__", "set") => Known::Set,
        ("_codecs", "encode") => Known::Encode,
        ("numpy", "dtype") => Known::NumpyDtype,
        ("numpy.core.multiarray" | "numpy._core.multiarray", "_reconstruct") => Known::NumpyReconstruct,
        ("numpy.core.multiarray" | "numpy._core.multiarray", "scalar") => Known::NumpyScalar,
        ("numpy.core.numeric" | "numpy._core.numeric", "_frombuffer") => Known::NumpyFromBuffer,
        ("numpy.ma.core", "_mareconstruct") => Known::NumpyMasked,
        ("joblib.numpy_pickle" | "sklearn.externals.joblib.numpy_pickle", "NumpyArrayWrapper") => Known::JoblibArray,
        _ => Known::Other,
    }
}
