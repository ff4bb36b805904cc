//! numpy's arrays, as pickle and joblib write them.

use compact_str::format_compact;

use super::{Known, Pickle, Value};
use crate::rows::model::Shape;
use crate::rows::totals::element_count;
use crate::text::Text;

/// The bit of a dtype's flags that says it holds Python objects.
const HOLDS_OBJECTS: i64 = 1;

pub struct Dtype {
    pub name: Text,
    /// None for a type that holds Python objects.
    pub item_size: Option<u64>,
    pub big_endian: bool,
}

pub struct Array {
    pub dtype: Dtype,
    pub shape: Shape,
    pub fortran_order: bool,
    /// Bytes, or for an array of objects a list.
    pub data: Value,
}

pub struct JoblibLayout {
    /// None if the array follows as a pickle.
    pub size: Option<u64>,
    pub padded: bool,
}

impl Pickle {
    pub fn array(&self, value: Value) -> Option<Array> {
        let object = self.object(value)?;
        let (shape, dtype, fortran_order, data) = match (self.known(object.callable), self.items(object.args)) {
            (Known::NumpyReconstruct, _) => {
                let &[.., shape, dtype, fortran_order, data] = self.items(object.state) else { return None };
                (shape, dtype, matches!(fortran_order, Value::True | Value::Int(1)), data)
            }
            (Known::NumpyFromBuffer, &[data, dtype, shape, order, ..]) => {
                (shape, dtype, self.text(order) == b"F", data)
            }
            (Known::JoblibArray, _) => {
                let field = |name| self.get(object.state, name);
                (field("shape")?, field("dtype")?, self.text(field("order")?) == b"F", *object.items.first()?)
            }
            _ => return None,
        };
        Some(Array { dtype: self.dtype(dtype)?, shape: self.shape(shape)?, fortran_order, data })
    }

    /// The values of a masked array, without its mask.
    pub(super) fn masked_array(&self, value: Value) -> Option<Array> {
        self.call(value, Known::NumpyMasked)?;
        let &[_, shape, dtype, order, data, ..] = self.items(self.object(value)?.state) else { return None };
        let fortran_order = matches!(order, Value::True | Value::Int(1));
        Some(Array { dtype: self.dtype(dtype)?, shape: self.shape(shape)?, fortran_order, data })
    }

    /// A number of one of numpy's types, as an array without dimensions.
    pub fn scalar(&self, value: Value) -> Option<Array> {
        let &[dtype, data] = self.call(value, Known::NumpyScalar)? else { return None };
        Some(Array { dtype: self.dtype(dtype)?, shape: Shape::new(), fortran_order: false, data })
    }

    /// `dtype("f4")`, with the state `(version, byte order, subarray, names, fields, size, alignment, flags)`.
    pub(super) fn dtype(&self, value: Value) -> Option<Dtype> {
        let code = self.label(*self.call(value, Known::NumpyDtype)?.first()?)?;
        let state = self.items(self.object(value)?.state);
        let number = |at: usize| state.get(at).and_then(|value| value.int());
        let (kind, digits) = code.split_at_checked(1)?;
        let size = number(5).and_then(|size| size.try_into().ok()).or_else(|| digits.parse::<u32>().ok())?;
        let sized = |name: &str| format_compact!("{name}{}", u64::from(size) * 8);
        let name = match kind {
            "b" => "bool".into(),
            "O" => "object".into(),
            "i" => sized("int"),
            "u" => sized("uint"),
            "f" => sized("float"),
            "c" => sized("complex"),
            "M" => sized("datetime"),
            "m" => sized("timedelta"),
            "S" => sized("bytes"),
            "U" => sized("str"),
            _ => sized("void"),
        };
        let holds_objects = kind == "O" || number(7).is_some_and(|flags| flags & HOLDS_OBJECTS != 0);
        let big_endian = state.get(1).is_some_and(|&order| self.text(order) == b">");
        Some(Dtype { name, item_size: (!holds_objects).then_some(size.into()), big_endian })
    }
}

impl Array {
    pub fn size_bytes(&self) -> Option<u64> {
        (element_count(&self.shape)? as u64).checked_mul(self.dtype.item_size?)
    }

    /// In elements.
    pub fn strides(&self) -> Shape {
        let inner = |axis: usize| if self.fortran_order { &self.shape[..axis] } else { &self.shape[axis + 1..] };
        (0..self.shape.len()).map(|axis| element_count(inner(axis)).unwrap_or(0)).collect()
    }
}

pub fn joblib_layout(pickle: &Pickle, state: Value) -> Option<JoblibLayout> {
    let count = element_count(&pickle.shape(pickle.get(state, "shape")?)?)? as u64;
    let size = pickle.dtype(pickle.get(state, "dtype")?)?.item_size.map(|size| size.saturating_mul(count));
    let padded = pickle.get(state, "numpy_array_alignment_bytes").is_some_and(|bytes| bytes != Value::None);
    Some(JoblibLayout { size, padded })
}
