"""Python decoders for the formats that the scanner only recognises. Each is imported when it is first needed.

A decoder is `decode(file, artifact)`, and fills in the artifact. DamagedError, RefusedError and UnreadableError set the
status and keep the facts found so far. FormatError says that the file is no model after all.
"""

from collections.abc import Callable
from functools import cache
from importlib import import_module

from modelindex.schema import Artifact
from modelindex.storage.folder import ModelFile

Decoder = Callable[[ModelFile, Artifact], None]

_DECODERS = {
    "coreml": "coreml:decode",
    "distributed_shard": "torch.distributed:decode_shard",
    "etrecord": "executorch.etrecord:decode",
    "executorch_bundled": "executorch.pte:decode_bundle",
    "executorch_ptd": "executorch.pte:decode_data",
    "executorch_pte": "executorch.pte:decode_program",
    "gguf": "gguf:decode",
    "hdf5": "keras:decode_hdf5",
    "keras": "keras:decode",
    "npz": "npz:decode",
    "onnx": "onnx:decode",
    "paddle_lite": "paddle.lite:decode",
    "paddle_pir": "paddle.pir:decode",
    "paddle_program": "paddle.program:decode",
    "safetensors": "safetensors:decode",
    "saved_model": "saved_model:decode",
    "shard_index": "shards:decode_index",
    "tflite": "tflite:decode",
    "torch_distributed": "torch.distributed:decode",
    "torch_export": "torch.pt2:decode",
    "torch_lite_flatbuffer": "torch.lite_flatbuffer:decode",
}

READER_VERSIONS = {"": 1}
"""Raise a format's number when a release finds other facts in it, and the next crawl reads its files again.

The empty name stands for every format that is not listed, and for the files that are no model.
"""


@cache
def decoder_for(format: str) -> Decoder:
    module, _, function = _DECODERS[format].partition(":")
    decoder: Decoder = getattr(import_module(f"{__name__}.{module}"), function)
    return decoder
