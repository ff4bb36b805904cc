"""Inputs for the benchmarks. They need no framework, and large weights are holes that take no disk."""

import json
import math
import os
import random
import shutil
import struct
import zipfile
import zlib
from pathlib import Path

FIXTURES = Path(__file__).resolve().parent.parent / "tests/fixtures"
DEEP_SUFFIXES = (".etrecord", ".pte", ".pt2", ".pdmodel")


def checkpoint(path: Path, tensors: int, rng: random.Random) -> None:
    """A state dict as `torch.save` writes it."""
    prefix = f"net{rng.randrange(10**6)}"
    shapes = [[rng.randint(2, 8) for _ in range(2 - number % 2)] for number in range(tensors)]
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model/data.pkl", _state_dict(prefix, shapes))
        for number, shape in enumerate(shapes):
            archive.writestr(f"model/data/{number}", rng.randbytes(4 * math.prod(shape)))
        archive.writestr("model/version", "3\n")


def _state_dict(prefix: str, shapes: list[list[int]]) -> bytes:
    def text(value: str) -> bytes:
        return b"X" + struct.pack("<I", len(value)) + value.encode()

    def numbers(values: list[int]) -> bytes:
        return b"(" + b"".join(b"K" + bytes([value]) for value in values) + b"t"

    memo = [b"ctorch._utils\n_rebuild_tensor_v2\n", text("storage"), b"ctorch\nFloatStorage\n", text("cpu")]
    out = [b"\x80\x02ccollections\nOrderedDict\nq\x00)R("]
    for number, shape in enumerate(shapes):
        rebuild, tag, kind, device = (
            b"h" + bytes([slot]) if number else value + b"q" + bytes([slot]) for slot, value in enumerate(memo, 1)
        )
        name = text(f"{prefix}.layers.{number // 2}.{'bias' if number % 2 else 'weight'}")
        storage = b"(" + tag + kind + text(str(number)) + device + b"K" + bytes([math.prod(shape)]) + b"tQ"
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


def safetensors(path: Path, tensors: int) -> None:
    size = 4 * 512 * 512
    entries = {
        f"layers.{n}.weight": {"dtype": "F32", "shape": [512, 512], "data_offsets": [n * size, (n + 1) * size]}
        for n in range(tensors)
    }
    header = json.dumps(entries).encode()
    path.write_bytes(struct.pack("<Q", len(header)) + header)
    os.truncate(path, 8 + len(header) + tensors * size)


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

    def varint(number: int) -> bytes:
        return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)

    def start(field: int, size: int) -> bytes:
        return varint(field << 3 | 2) + varint(size)

    def whole(field: int, content: bytes | str) -> bytes:
        return start(field, len(content)) + (content.encode() if isinstance(content, str) else content)

    def node(n: int) -> bytes:
        return whole(1, whole(1, f"v{n}") + whole(1, f"w{n % weights}") + whole(2, f"v{n + 1}") + whole(4, "MatMul"))

    size = 4 * side * side
    heads = [2 * (b"\x08" + varint(side)) + b"\x10\x01" + whole(8, f"w{n}") + start(9, size) for n in range(weights)]
    heads = [start(5, len(head) + size) + head for head in heads]
    graph = b"".join(map(node, range(nodes))) + whole(2, "main")
    with path.open("wb") as file:
        file.write(b"\x08\x0a" + start(7, len(graph) + sum(map(len, heads)) + weights * size) + graph)
        for head in heads:
            file.write(head)
            file.seek(size, os.SEEK_CUR)
        file.write(whole(8, b"\x10\x15"))
