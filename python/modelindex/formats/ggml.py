"""The formats before GGUF. Only the loader knows a file's header, so tensors are listed for LLaMA and Whisper alone."""

from math import prod

from modelindex.errors import DamagedError
from modelindex.formats.facts import MAX_TENSORS, UNKNOWN
from modelindex.formats.gguf import TYPES, Cursor
from modelindex.schema import Artifact, Tensor
from modelindex.storage.folder import ModelFile

_FIRST_BLOCK_BYTES = {"q4_0": 20, "q4_1": 24, "q8_0": 36}
"""While the scales of these types were float32."""


def decode(file: ModelFile, artifact: Artifact) -> None:
    cursor = Cursor(file.source)
    layout = cursor.number("4s")[::-1].decode()
    version = 0 if layout == "ggml" else cursor.number("I")
    artifact.format_version = str(version)
    artifact.note("layout", layout)
    artifact.tensor_count = UNKNOWN
    # whisper.cpp still writes `ggml`, and rwkv.cpp `ggmf` from version 100.
    is_outdated = 0 < version < 100
    vocabulary, width, _, heads, _, head_width, _ = cursor.numbers("7I")
    if layout != "ggla" and version < 100 and width == heads * head_width > 0:
        artifact.note("general.architecture", "llama")
        is_outdated = True
        _skip_tokens(cursor, vocabulary, score_bytes=4 if version else 0)
        _add_tensors(cursor, artifact, alignment=32 if layout == "ggjt" else 1, is_first=version < 3)
    elif layout == "ggml":
        *_, mels, file_type, filter_rows, filter_columns = cursor.numbers("6I")
        if mels == filter_rows and mels in (80, 128):
            artifact.note("general.architecture", "whisper")
            cursor.skip(4 * filter_rows * filter_columns)
            _skip_tokens(cursor, cursor.number("I"), score_bytes=0)
            _add_tensors(cursor, artifact, alignment=1, is_first=file_type < 2000)
    if is_outdated:
        artifact.note("outdated", f"it is in the {layout} format from before GGUF, which llama.cpp no longer loads")


def _skip_tokens(cursor: Cursor, count: int, score_bytes: int) -> None:
    for _ in range(count):
        cursor.skip(cursor.number("I") + score_bytes)


def _add_tensors(cursor: Cursor, artifact: Artifact, alignment: int, is_first: bool) -> None:
    """Forks varied the header and the types, so what is no tensor leaves the totals unknown, and is no fault."""
    tensors: list[Tensor] = []
    while cursor.position < cursor.source.size:
        rank, name_size, kind = cursor.numbers("3I")
        if not (0 < rank <= 4 and 0 < name_size < 256 and kind in TYPES and len(tensors) < MAX_TENSORS):
            return
        *shape, name = cursor.numbers(f"{rank}I{name_size}s")
        dtype, block_elements, block_bytes = TYPES[kind]
        size = prod(shape) // block_elements * (_FIRST_BLOCK_BYTES if is_first else {}).get(dtype, block_bytes)
        name, size_with_padding = name.decode(errors="replace"), -cursor.position % alignment + size
        if cursor.position + size_with_padding > cursor.source.size:
            raise DamagedError(f"cut short: it ends within the tensor {name}", kind="truncated")
        cursor.skip(size_with_padding)
        tensors.append(Tensor(name, dtype, shape, size_bytes=size, storage=f"@{cursor.position - size}"))
    artifact.tensors, artifact.tensor_count = tensors, None
