"""The Rust scanner, in Python's types."""

from msgspec import msgpack

from modelindex import _native
from modelindex._native import Source
from modelindex.errors import FormatError
from modelindex.schema import Artifact

_DECODER = msgpack.Decoder(Artifact)


def scan(source: Source, name: str = "") -> Artifact | None:
    """What the scanner can say without a decoder. A fault in the file is the artifact's status."""
    facts = _native.scan(source, name)[1]
    return _DECODER.decode(facts) if facts else None


def read_safetensors(source: Source) -> Artifact:
    """By itself, with no look at an index."""
    return _DECODER.decode(_native.read(source, "any.safetensors", None, False, None)[0] or b"")


def load(source: Source) -> object:
    """What a pickle or a `torch.save` holds, as plain containers and the stand-ins of `modelindex.stubs`."""
    _native.Pickles.check(source, "any.pkl")
    pickles = _native.Pickles(source)
    if pickles.main is None:
        raise FormatError("it is neither a pickle nor a zip with a data.pkl")
    return pickles.load(pickles.main)
