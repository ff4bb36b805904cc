"""Tensors to and from the parent, by their bytes: torch's own bridge to numpy is often absent or broken."""

from __future__ import annotations

import ctypes
from pathlib import Path
from typing import Any

import torch

from .wire import Json, leaves, send

_NUMPY_TYPES = "bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 float16 float32 float64 complex64 complex128"


def dtype_name(dtype: object) -> str:
    return str(dtype).rpartition(".")[2]


def send_tensor(tensor: Any) -> Json:
    dtype = dtype_name(tensor.dtype)
    if tensor.layout != torch.strided:
        tensor = tensor.to_dense()
    if tensor.is_quantized:
        tensor = tensor.dequantize()
    if dtype_name(tensor.dtype) not in _NUMPY_TYPES.split():
        tensor = tensor.float()
    plain = torch.empty(tensor.shape, dtype=tensor.dtype).copy_(tensor.detach())
    return send(bytes(_memory(plain)), dtype_name(plain.dtype), dtype, plain.shape)


def send_values(name: str, value: object) -> dict[str, Json]:
    """The tensors and numbers in a value."""
    found = {}
    for path, leaf in leaves(name, value):
        if isinstance(leaf, (bool, int, float)):
            leaf = torch.tensor(leaf, dtype=torch.float64 if isinstance(leaf, float) else None)
        if isinstance(leaf, torch.Tensor):
            found[path] = send_tensor(leaf)
    return found


def receive_tensor(array: Json) -> Any:
    tensor = torch.empty(array["shape"], dtype=getattr(torch, array["stored"]))
    with Path(array["file"]).open("rb") as file:
        file.readinto(_memory(tensor))
    return tensor.to(getattr(torch, array["dtype"]))


def _memory(tensor: Any) -> Any:
    size = tensor.numel() * tensor.element_size()
    return (ctypes.c_char * size).from_address(tensor.data_ptr()) if size else bytearray()
