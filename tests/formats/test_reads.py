"""On a network disk each read is a round trip, so the search for duplicate weights must add none that it can spare."""

import struct

import numpy as np
import pytest
from modelindex._native import Source
from modelindex.formats.wire.protobuf import varint
from modelindex.inspection.reading import read_file
from modelindex.storage.folder import Folder, ModelFile

COUNT, SIDE = 24, 256


def field(number, *parts):
    if isinstance(parts[0], int):
        return b"".join(varint(number << 3) + varint(part) for part in parts)
    data = b"".join(parts)
    return varint(number << 3 | 2) + varint(len(data)) + data


def onnx(weights):
    node = field(1, *(field(1, name) for name in weights), field(2, b"y"), field(4, b"Sum"))
    tensors = (field(5, field(1, SIDE, SIDE), field(2, 1), field(8, key), field(9, it)) for key, it in weights.items())
    return {"m.onnx": field(1, 8) + field(7, node, *tensors, field(12, field(1, b"y"))) + field(8, field(2, 17))}


def paddle(weights):
    tensor = field(1, 5) + field(2, SIDE, SIDE)
    kind = field(2, field(1, 7), field(3, field(1, tensor)))
    variables = (field(3, field(1, name), kind, field(3, 1)) for name in weights)
    total = field(4, field(1, field(1, b"X"), *(field(2, name) for name in weights)), field(3, b"sum"))
    fetch = field(4, field(1, field(1, b"X"), field(2, b"y")), field(3, b"fetch"))
    header = struct.pack("<IQIi", 0, 0, 0, len(tensor)) + tensor
    return {
        "m.pdmodel": field(1, field(1, 0), field(2, 2**64 - 1), *variables, total, fetch),
        "m.pdiparams": b"".join(header + data for data in weights.values()),
    }


class CountingFolder(Folder):
    def __init__(self, files):
        super().__init__()
        self.files, self.reads = files, 0

    def _list(self):
        return sorted(self.files)

    def _open(self, name):
        def read(offset, size):
            self.reads += 1
            return self.files[name][offset : offset + size]

        return Source.from_callback(len(self.files[name]), read) if name in self.files else None


def read(write, matrices):
    folder = CountingFolder(write({b"w%02d" % place: it.tobytes() for place, it in enumerate(matrices)}))
    name = next(iter(folder.files))
    model = read_file(ModelFile(folder.open(name), name, folder)).model
    assert (model.status, len(model.tensors)) == ("ok", len(matrices))
    return [(row.name, row.cause) for row in model.waste], folder.reads


@pytest.mark.parametrize("write", [onnx, paddle])
def test_distinct_weights_cost_one_read_each_and_zeroed_ones_two(write):
    matrices = np.random.default_rng(0).random((COUNT, SIDE, SIDE), "float32")
    for weights, each in (matrices, 1), (matrices * 0, 2):
        waste, reads = read(write, weights)
        assert not waste and reads <= each * COUNT + 6
    assert read(write, [*matrices, matrices[3].T])[0] == [(f"w{COUNT}", "w03")]
