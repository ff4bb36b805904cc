"""Inputs for the benchmarks. They need no framework, and large weights are holes that take no disk."""

import io
import json
import math
import os
import pickle
import random
import shutil
import struct
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

FIXTURES = Path(__file__).resolve().parent.parent / "tests/fixtures"
DEEP_SUFFIXES = (".etrecord", ".pte", ".pt2", ".pdmodel")


class _Sparse(io.FileIO):
    """Every large write must be zeros, and becomes a hole."""

    def write(self, data: Any) -> int:
        if len(data) < 1 << 20:
            return super().write(data)
        self.seek(len(data), os.SEEK_CUR)
        return len(data)


def large_checkpoint(path: Path, tensors: int, side: int) -> None:
    weights = bytes(4 * side * side)
    with _Sparse(path, "w") as file:
        _write_checkpoint(file, "net", [[side, side]] * tensors, lambda _: weights)


def checkpoint(path: Path, tensors: int, rng: random.Random) -> None:
    prefix = f"net{rng.randrange(10**6)}"
    shapes = [[rng.randint(2, 8) for _ in range(2 - number % 2)] for number in range(tensors)]
    _write_checkpoint(path, prefix, shapes, rng.randbytes)


def retrain(path: Path, rng: random.Random) -> None:
    """The same names and shapes, with other values."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, rng.randbytes(len(content)) if "/data/" in name else content)


def _write_checkpoint(
    file: Path | _Sparse, prefix: str, shapes: list[list[int]], values: Callable[[int], bytes]
) -> None:
    """A state dict as `torch.save` writes it."""
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("model/data.pkl", _state_dict(prefix, shapes))
        for number, shape in enumerate(shapes):
            archive.writestr(f"model/data/{number}", values(4 * math.prod(shape)))
        archive.writestr("model/version", "3\n")


def _state_dict(prefix: str, shapes: list[list[int]]) -> bytes:
    def text(value: str) -> bytes:
        return b"X" + struct.pack("<I", len(value)) + value.encode()

    def integer(value: int) -> bytes:
        return b"K" + bytes([value]) if value < 256 else b"J" + struct.pack("<i", value)

    def numbers(values: list[int]) -> bytes:
        return b"(" + b"".join(map(integer, values)) + b"t"

    memo = [b"ctorch._utils\n_rebuild_tensor_v2\n", text("storage"), b"ctorch\nFloatStorage\n", text("cpu")]
    out = [b"\x80\x02ccollections\nOrderedDict\nq\x00)R("]
    for number, shape in enumerate(shapes):
        rebuild, tag, kind, device = (
            b"h" + bytes([slot]) if number else value + b"q" + bytes([slot]) for slot, value in enumerate(memo, 1)
        )
        name = text(f"{prefix}.layers.{number // 2}.{'bias' if number % 2 else 'weight'}")
        storage = b"(" + tag + kind + text(str(number)) + device + integer(math.prod(shape)) + b"tQ"
        out += [name, rebuild, b"(", storage, b"K\0", numbers(shape), numbers([*shape[1:], 1]), b"\x89h\0)RtR"]
    return b"".join([*out, b"u."])


def fleet(root: Path, models: int, seed: int, deep: bool = False) -> None:
    """A folder a run, with a config beside each model. Half of a torch fleet are checkpoints of 20 to 600 tensors."""
    rng = random.Random(seed)
    if deep:
        samples = [path for family in ("executorch", "paddle") for path in (FIXTURES / family).rglob("*")]
        samples = sorted(path for path in samples if path.suffix in DEEP_SUFFIXES)
    else:
        samples = sorted([*FIXTURES.glob("torch/script*"), *FIXTURES.glob("torch/lite*")])
    made: list[Path] = []
    for number in range(models):
        folder = root / f"team{number % 25}" / f"project{number % 400}" / f"run{number}"
        folder.mkdir(parents=True)
        (folder / "config.json").write_text(json.dumps({"run": number}))
        if deep or number % 2:
            sample = rng.choice(samples)
            for file in filter(Path.exists, [sample, sample.with_suffix(".pdiparams")]):
                shutil.copyfile(file, folder / file.name)
        elif len(made) < 1000:
            made.append(folder / "model.pt")
            checkpoint(made[-1], round(20 * 30 ** rng.random()), rng)
        else:  # copying is quicker, and modelindex keeps no cache that copies could flatter
            shutil.copyfile(rng.choice(made), folder / "model.pt")


def other_files(root: Path, count: int, per_folder: int) -> None:
    """Names for a few small images: a disk may not have a million inodes to spare."""
    for number in range(count):
        folder = root / f"part{number // per_folder}"
        if number % per_folder == 0:
            folder.mkdir(parents=True)
        if number % 1000 == 0:
            image = folder / f"{number}.png"
            image.write_bytes(b"\x89PNG\r\n\x1a\n" + zlib.compress(os.urandom(3000)))
        else:
            os.link(image, folder / f"{number}.png")


def records(path: Path, count: int) -> None:
    path.write_bytes(pickle.dumps([{"id": n, "text": f"sample {n}", "score": n / count} for n in range(count)]))


def safetensors(path: Path, names: list[str], side: int = 512) -> None:
    size = 4 * side * side
    entries = {
        name: {"dtype": "F32", "shape": [side, side], "data_offsets": [n * size, (n + 1) * size]}
        for n, name in enumerate(names)
    }
    header = json.dumps({"__metadata__": {"format": "pt"}} | entries).encode()
    path.write_bytes(struct.pack("<Q", len(header)) + header)
    os.truncate(path, 8 + len(header) + len(names) * size)


def layer_names(count: int) -> list[str]:
    parts = [*(f"self_attn.{it}_proj" for it in "qkvo"), *(f"mlp.{it}_proj" for it in ("gate", "up", "down"))]
    return [f"model.layers.{n // len(parts)}.{parts[n % len(parts)]}.weight" for n in range(count)]


def hub_model(folder: Path, tensors: int, shards: int) -> None:
    """As transformers saves it, at 16 MiB a tensor."""
    folder.mkdir(parents=True, exist_ok=True)
    names = layer_names(tensors)
    if shards == 1:
        return safetensors(folder / "model.safetensors", names, 2048)
    weight_map = {}
    for n in range(shards):
        file, own = (
            f"model-{n + 1:05}-of-{shards:05}.safetensors",
            names[n * tensors // shards : (n + 1) * tensors // shards],
        )
        safetensors(folder / file, own, 2048)
        weight_map |= dict.fromkeys(own, file)
    index = {"metadata": {"total_size": tensors << 24}, "weight_map": weight_map}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index, indent=2))


def hub_fleet(root: Path, models: int, seed: int, mixed: bool = False) -> None:
    """Models of 100 to 600 tensors, a quarter of them sharded. If mixed, a tenth each are GGUF, ONNX and torch."""
    rng = random.Random(seed)
    for number in range(models):
        folder, tensors = root / f"owner{number % 50}" / f"model{number}", rng.randint(100, 600)
        folder.mkdir(parents=True)
        (folder / "config.json").write_text(json.dumps({"model_type": "llama", "architectures": ["LlamaModel"]}))
        match mixed and number % 10:
            case 1:
                gguf(folder / "model.gguf", 32_000, tensors)
            case 2:
                onnx(folder / "model.onnx", 2 * tensors, tensors, 512)
            case 3:
                checkpoint(folder / "pytorch_model.bin", tensors, rng)
            case _:
                hub_model(folder, tensors, rng.randint(2, 6) if rng.random() < 0.25 else 1)


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _start(field: int, size: int) -> bytes:
    return _varint(field << 3 | 2) + _varint(size)


def _whole(field: int, content: bytes | str) -> bytes:
    return _start(field, len(content)) + (content.encode() if isinstance(content, str) else content)


def paddle(path: Path, weights: int, side: int) -> None:
    """A chain of products in a `.pdmodel`, and square float32 weights beside it."""
    tensor = b"\x08\x05" + 2 * (b"\x10" + _varint(side))

    def variable(name: str, is_stored: bool) -> bytes:
        kind = _whole(2, b"\x08\x07" + _whole(3, _whole(1, tensor)))
        return _whole(3, _whole(1, name) + kind + bytes([0x18, is_stored]))

    def operator(kind: str, out: str, **given: str) -> bytes:
        slots = [*((1, *it) for it in given.items()), (2, "Out", out)]
        ports = b"".join(_whole(field, _whole(1, slot) + _whole(2, name)) for field, slot, name in slots)
        column = _whole(4, _whole(1, "col") + b"\x10\0\x18\0") if kind in ("feed", "fetch") else b""
        return _whole(4, ports + _whole(3, kind) + column)

    block = [
        b"\x08\0\x10" + _varint(2**64 - 1) + variable("v0", False),
        *(variable(f"w{n}", True) + variable(f"v{n + 1}", False) for n in range(weights)),
        operator("feed", "v0", X="feed"),
        *(operator("matmul_v2", f"v{n + 1}", X=f"v{n}", Y=f"w{n}") for n in range(weights)),
        operator("fetch", "fetch", X=f"v{weights}"),
    ]
    path.write_bytes(_whole(1, b"".join(block)))
    with path.with_suffix(".pdiparams").open("wb") as file:
        for _ in range(weights):
            file.write(bytes(16) + struct.pack("<i", len(tensor)) + tensor)
            file.seek(4 * side * side, os.SEEK_CUR)
        file.truncate()


def gguf(path: Path, tokens: int, tensors: int) -> None:
    def text(value: str) -> bytes:
        return struct.pack("<Q", len(value)) + value.encode()

    def texts(key: str, values: list[str]) -> bytes:
        return text(key) + struct.pack("<IIQ", 9, 8, len(values)) + b"".join(map(text, values))

    size = 2 * 4096 * 4096
    header = [
        b"GGUF" + struct.pack("<IQQ", 3, tensors, 3),
        text("general.architecture") + struct.pack("<I", 8) + text("llama"),
        texts("tokenizer.ggml.tokens", [f"t{n}" for n in range(tokens)]),
        texts("tokenizer.ggml.merges", [f"a{n} b" for n in range(tokens)]),
        *(text(f"blk.{n}.weight") + struct.pack("<IQQIQ", 2, 4096, 4096, 1, n * size) for n in range(tensors)),
    ]
    path.write_bytes(b"".join(header))
    os.truncate(path, -(-path.stat().st_size // 32) * 32 + tensors * size)


def onnx(path: Path, nodes: int, weights: int, side: int) -> None:
    """A chain of operators, and square float32 weights inside the file."""

    def node(n: int) -> bytes:
        return _whole(
            1, _whole(1, f"v{n}") + _whole(1, f"w{n % weights}") + _whole(2, f"v{n + 1}") + _whole(4, "MatMul")
        )

    size = 4 * side * side
    heads = [2 * (b"\x08" + _varint(side)) + b"\x10\x01" + _whole(8, f"w{n}") + _start(9, size) for n in range(weights)]
    heads = [_start(5, len(head) + size) + head for head in heads]
    graph = b"".join(map(node, range(nodes))) + _whole(2, "main")
    matrix = _whole(2, _whole(1, b"\x08\x01" + _whole(2, 2 * _whole(1, b"\x08" + _varint(side)))))
    graph += _whole(11, _whole(1, "v0") + matrix) + _whole(12, _whole(1, f"v{nodes}") + matrix)
    with path.open("wb") as file:
        file.write(b"\x08\x0a" + _start(7, len(graph) + sum(map(len, heads)) + weights * size) + graph)
        for head in heads:
            file.write(head)
            file.seek(size, os.SEEK_CUR)
        file.write(_whole(8, b"\x10\x15"))
