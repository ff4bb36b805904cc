//! torch's tensors and storages, as its pickles rebuild them.

use super::{Known, Pickle, Value};
use crate::limits;
use crate::rows::dtype;
use crate::rows::model::Shape;
use crate::rows::totals::element_count;
use crate::text::Text;

/// Far more than the attributes of any subclass. It ends a cycle.
const MOST_COMPOSITE_VALUES: u64 = 10_000;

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

/// A tensor that keeps its data in others: a DTensor, one of torchao's, or a nested one.
pub struct Composite {
    /// Given where it is not that of the first part.
    pub dtype: Option<Text>,
    /// A ragged dimension is -1.
    pub shape: Shape,
    pub numel: Option<i64>,
    pub parts: Vec<Tensor>,
}

impl Storage {
    pub fn size_bytes(&self) -> u64 {
        self.elements.saturating_mul(dtype::item_size(self.dtype).unwrap_or(1))
    }
}

impl Tensor {
    /// How many of the storage's elements the view reaches over.
    #[inline(always)]
    pub fn extent(&self) -> Option<i64> {
        if self.shape.contains(&0) {
            return Some(0);
        }
        let mut steps = self.shape.iter().zip(&self.strides).map(|(size, stride)| (size - 1).checked_mul(*stride));
        steps.try_fold(self.offset.checked_add(1)?, |extent, step| extent.checked_add(step?))
    }

    /// Whether the view has each element of its extent once.
    #[inline(always)]
    pub fn is_dense(&self) -> bool {
        self.extent().map(|extent| extent - self.offset) == element_count(&self.shape) || self.shape.contains(&0)
    }

    /// The stride and size of each axis that moves, from the largest stride down.
    pub fn axes(&self) -> Vec<(u64, u64)> {
        let axes = self.strides.iter().zip(&self.shape).map(|(&stride, &size)| (stride as u64, size as u64));
        let mut axes: Vec<_> = axes.filter(|&(stride, size)| stride > 0 && size > 1).collect();
        axes.sort_unstable_by(|a, b| b.cmp(a));
        axes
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
            device: if self.text(device) == b"cpu" { Text::const_new("cpu") } else { self.label(device)? },
            elements: elements as u64,
            view_offset,
        })
    }

    #[inline(always)]
    pub fn tensor(&self, value: Value) -> Option<Tensor> {
        let (kind, args, _) = self.rebuilder(value)?;
        match (kind, args) {
            (Known::SparseTensor, &[_, parts]) => self.sparse(self.items(parts)),
            (Known::MetaTensor, &[dtype, shape, ..]) => {
                Some(Tensor { dtype: self.torch_dtype(dtype), shape: self.shape(shape)?, ..Tensor::default() })
            }
            _ => self.dense(kind, args),
        }
    }

    /// Adds the values that it visits to `steps`.
    pub fn composite(&self, value: Value, steps: &mut u64) -> Option<Composite> {
        match self.rebuilder(value)? {
            (Known::WrapperSubclass, &[_, dtype, shape, ..], attributes) => {
                let (shape, parts) = (self.shape(shape)?, self.parts(attributes, steps)?);
                Some(Composite { dtype: self.torch_dtype(dtype), numel: element_count(&shape), shape, parts })
            }
            (Known::NestedTensor, &[buffer, sizes, ..], _) => {
                let (buffer, &[count, rank]) = (self.tensor(buffer)?, &self.tensor(sizes)?.shape[..]) else {
                    return None;
                };
                let ragged = std::iter::repeat_n(-1, (rank as usize).min(limits::TENSOR_RANK));
                let shape = std::iter::once(count).chain(ragged).collect();
                Some(Composite { dtype: None, shape, numel: element_count(&buffer.shape), parts: vec![buffer] })
            }
            (Known::JaggedTensor, &[fields], _) => {
                let part = |name| self.tensor(self.get(fields, name)?);
                let (values, offsets) = (part("values")?, part("offsets")?);
                let mut shape = values.shape.clone();
                shape.insert(0, offsets.shape.first()? - 1);
                *shape.get_mut(self.get(fields, "_ragged_idx")?.int()? as usize)? = -1;
                Some(Composite {
                    dtype: None,
                    shape,
                    numel: element_count(&values.shape),
                    parts: vec![values, offsets],
                })
            }
            _ => None,
        }
    }

    /// The function that makes a tensor, its arguments, and a subclass's attributes.
    #[inline(always)]
    fn rebuilder(&self, value: Value) -> Option<(Known, &[Value], Value)> {
        let object = self.object(self.unwrapped(value))?;
        Some(match (self.known(object.callable), self.items(object.args)) {
            (Known::TensorSubclass, &[function, _, args, ref attributes @ ..]) => {
                (self.known(function), self.items(args), attributes.first().copied().unwrap_or_default())
            }
            (kind, args) => (kind, args, object.state),
        })
    }

    /// The tensors among a subclass's attributes, at any depth. A DTensor's mesh of ranks is none of its data.
    fn parts(&self, attributes: Value, steps: &mut u64) -> Option<Vec<Tensor>> {
        let (mut waiting, mut parts, last_step) = (vec![attributes], Vec::new(), *steps + MOST_COMPOSITE_VALUES);
        let is_mesh = |object| self.class(object).is_some_and(|class| class.name() == "DeviceMesh");
        while let Some(value) = waiting.pop() {
            let children = self.items(value).iter().chain(self.entries(value));
            *steps += 1 + children.size_hint().0 as u64;
            if *steps > last_step {
                return None;
            } else if let Some(tensor) = self.tensor(value) {
                parts.push(tensor);
            } else if !self.object(value).is_some_and(is_mesh) {
                waiting.extend(children.rev().copied().chain(self.rebuilder(value).map(|(.., attributes)| attributes)));
            }
        }
        Some(parts)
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
