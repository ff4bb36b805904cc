//! torch's tensors and storages, as its pickles rebuild them.

use super::{Known, Pickle, Value};
use crate::limits;
use crate::rows::dtype;
use crate::rows::model::Shape;
use crate::text::Text;

/// `("storage", class, key, device, element count[, view])`
#[derive(Clone)]
pub struct Storage {
    pub dtype: &'static str,
    pub key: Text,
    pub device: Text,
    pub elements: u64,
    /// Before 0.4, a storage could itself be a view.
    pub view_offset: i64,
}

#[derive(Default)]
pub struct Tensor {
    /// A persistent id or an embedded stream; None for a tensor that holds no bytes.
    pub storage: Option<Value>,
    /// Given where it is not the storage's.
    pub dtype: Option<Text>,
    pub offset: i64,
    pub shape: Shape,
    pub strides: Shape,
    /// For a sparse tensor, the storages of its indices; `storage` holds its values.
    pub indices: Vec<Value>,
}

impl Storage {
    pub fn size_bytes(&self) -> u64 {
        self.elements.saturating_mul(dtype::item_size(self.dtype).unwrap_or(1))
    }
}

impl Tensor {
    /// How many of the storage's elements the view reaches over.
    pub fn extent(&self) -> Option<i64> {
        if self.shape.contains(&0) {
            return Some(0);
        }
        let mut steps = self.shape.iter().zip(&self.strides).map(|(size, stride)| (size - 1).checked_mul(*stride));
        steps.try_fold(self.offset.checked_add(1)?, |extent, step| extent.checked_add(step?))
    }
}

impl Pickle {
    #[inline(always)]
    pub fn storage(&self, persistent_id: Value) -> Option<Storage> {
        let &[tag, class, key, device, Value::Int(elements @ 0..), ref view @ ..] = self.items(persistent_id) else {
            return None;
        };
        let (b"storage", Known::Storage(dtype)) = (self.text(tag), self.known(class)) else { return None };
        let view_offset = view.first().and_then(|&view| self.items(view).get(1)?.int()).unwrap_or(0);
        Some(Storage {
            dtype,
            key: self.label(key)?,
            device: self.label(device)?,
            elements: elements as u64,
            view_offset,
        })
    }

    pub fn tensor(&self, value: Value) -> Option<Tensor> {
        let object = self.object(self.unwrapped(value))?;
        let (kind, args) = match (self.known(object.callable), self.items(object.args)) {
            (Known::TensorSubclass, &[function, _, args, ..]) => (self.known(function), self.items(args)),
            call => call,
        };
        match (kind, args) {
            (Known::SparseTensor, &[_, parts]) => self.sparse(self.items(parts)),
            (Known::MetaTensor, &[dtype, shape, ..]) => {
                Some(Tensor { dtype: self.torch_dtype(dtype), shape: self.shape(shape)?, ..Tensor::default() })
            }
            _ => self.dense(kind, args),
        }
    }

    #[inline(always)]
    pub(super) fn shape(&self, value: Value) -> Option<Shape> {
        let sizes = self.items(self.unwrapped(value));
        let is_sequence = !sizes.is_empty() || matches!(self.unwrapped(value), Value::Tuple(_) | Value::List(_));
        if !is_sequence || sizes.len() > limits::TENSOR_RANK {
            return None;
        }
        let mut shape = Shape::new();
        for size in sizes {
            shape.push(size.int().filter(|size| *size >= 0)?);
        }
        Some(shape)
    }

    #[inline(always)]
    fn dense(&self, kind: Known, args: &[Value]) -> Option<Tensor> {
        let dtype = match kind {
            Known::Tensor => None,
            Known::TypedTensor => self.torch_dtype(*args.get(6)?),
            _ => return None,
        };
        let &[storage, Value::Int(offset), shape, strides, ..] = args else { return None };
        let (shape, strides) = (self.shape(shape)?, self.shape(strides)?);
        Some(Tensor { storage: Some(storage), dtype, offset, shape, strides, indices: Vec::new() })
    }

    /// `(indices, values, shape, ...)` or `(compressed indices, plain indices, values, shape)`
    fn sparse(&self, parts: &[Value]) -> Option<Tensor> {
        let dense =
            |&part| self.object(part).and_then(|call| self.dense(self.known(call.callable), self.items(call.args)));
        let mut tensors: Vec<_> = parts.iter().take(3).map_while(dense).collect();
        let shape = self.shape(*parts.get(tensors.len())?)?;
        let values = tensors.pop()?;
        let indices = tensors.iter().filter_map(|indices| indices.storage).collect();
        Some(Tensor { shape, strides: Shape::new(), indices, ..values })
    }

    fn torch_dtype(&self, value: Value) -> Option<Text> {
        self.global(value).map(|dtype| dtype.name().into())
    }
}
