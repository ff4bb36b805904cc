//! Element types, in numpy's spelling.

/// The bytes of one element; None for unknown types and those that pack several elements into a byte.
pub fn item_size(dtype: &str) -> Option<u64> {
    Some(match dtype {
        "float32" | "int32" | "uint32" | "qint32" | "complex32" => 4,
        "float16" | "bfloat16" | "int16" | "uint16" | "bits16" => 2,
        "float64" | "int64" | "uint64" | "complex64" => 8,
        "bool" | "int8" | "uint8" | "qint8" | "quint8" | "bits8" | "float4_e2m1fn_x2" => 1,
        "complex128" | "float128" => 16,
        _ if dtype.starts_with("float8_") => 1,
        _ => return None,
    })
}

/// The type that torch's `<kind>Storage` and `<kind>Tensor` classes hold.
pub fn of_torch_class(kind: &str) -> Option<&'static str> {
    Some(match kind {
        "Float" => "float32",
        "Double" => "float64",
        "Half" => "float16",
        "BFloat16" => "bfloat16",
        "Long" => "int64",
        "Int" => "int32",
        "Short" => "int16",
        "Char" => "int8",
        "Byte" | "Untyped" | "_Untyped" => "uint8",
        "Bool" => "bool",
        "ComplexFloat" => "complex64",
        "ComplexDouble" => "complex128",
        "QInt8" => "qint8",
        "QUInt8" => "quint8",
        "QInt32" => "qint32",
        "QUInt4x2" => "quint4x2",
        "QUInt2x4" => "quint2x4",
        _ => return None,
    })
}
