"""OpenVINO IR: layers in `NAME.xml`, and their constants at offsets of `NAME.bin`."""

from collections import Counter
from xml.etree import ElementTree
from xml.parsers.expat import errors

from modelindex.errors import DamagedError, ErrorKind, FormatError
from modelindex.formats.facts import UNKNOWN, check_names, claim_data, claim_if_present, constant
from modelindex.formats.graph import Graph, Value, add_graph
from modelindex.schema import Artifact, Tensor
from modelindex.storage.folder import ModelFile

_OLDEST_VERSION = 10
_DTYPES = {
    "boolean": "bool",
    "bool": "bool",
    "bf16": "bfloat16",
    "f8e4m3": "float8_e4m3fn",
    "f8e5m2": "float8_e5m2",
    **{f"{prefix}{bits}": f"float{bits}" for prefix in ("f", "fp") for bits in (16, 32, 64)},
    **{f"i{bits}": f"int{bits}" for bits in (4, 8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (1, 2, 4, 8, 16, 32, 64)},
}
_EARLY_ENDS = {errors.codes[errors.XML_ERROR_NO_ELEMENTS], errors.codes[errors.XML_ERROR_UNCLOSED_TOKEN]}


def decode(file: ModelFile, artifact: Artifact) -> None:
    weights = file.name.rpartition(".")[0] + ".bin"
    if file.folder is not None:
        claim_if_present(file.folder, weights)  # it is empty if there are no constants
    try:
        net = ElementTree.fromstring(file.source.read())
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        kind: ErrorKind = "truncated" if getattr(error, "code", None) in _EARLY_ENDS else "corrupt"
        raise DamagedError(f"its XML is truncated or corrupt: {error}", kind=kind) from None
    if net.tag != "net" or not net.get("version", "").isdecimal():
        raise FormatError("it is some other XML")
    artifact.format_version = net.get("version")
    if (writer := net.find("rt_info/Runtime_version")) is not None:
        artifact.producer_version = writer.get("value", "").partition("-")[0]

    layers = list(net.iter("layer"))
    inputs = [_port(layer, "output") for layer in net.iterfind("layers/layer[@type='Parameter']")]
    outputs = [_port(layer, "input") for layer in net.iterfind("layers/layer[@type='Result']")]
    calls = Counter(layer.get("type", "") for layer in layers)
    add_graph(artifact, Graph(net.get("name") or "main", inputs, outputs, kind="graph", operators={None: calls}))
    if (version := _number(net.get("version"))) < _OLDEST_VERSION:
        artifact.note("outdated", f"it is IR version {version}, and today's OpenVINO reads only 10 and later")
        artifact.tensor_count = UNKNOWN
    else:
        stored = ((layer.get("name"), layer.find("data[@offset][@size]")) for layer in layers)
        artifact.tensors = [_tensor(name, data.attrib, weights) for name, data in stored if data is not None]
    ends = (_number(place.get("offset")) + _number(place.get("size")) for place in net.iterfind(".//*[@offset][@size]"))
    if file.folder is not None and (needed := max(ends, default=0)):
        claim_data(file.folder, {weights: needed}, "weights file")
    read = {edge.get("from-layer", "") for edge in net.iterfind("edges/edge")}
    check_names([layer.get("id", "") for layer in net.iterfind("layers/layer")], read)


def _tensor(name: str | None, data: dict[str, str], weights: str) -> Tensor:
    shape = [_number(size) for size in data.get("shape", "").split(",") if size.strip()]
    row = constant(name, _dtype(data.get("element_type")), shape)
    row.size_bytes, row.storage = _number(data["size"]), f"{weights}@{_number(data['offset'])}"
    return row


def _port(layer: ElementTree.Element, side: str) -> Value:
    port = layer.find(f"{side}/port")
    if port is None:
        return Value(layer.get("name", ""))
    sizes = [_number(dim.text) if (dim.text or "").isdecimal() else -1 for dim in port.iterfind("dim")]
    return Value(layer.get("name", ""), _dtype(port.get("precision")), sizes)


def _dtype(spelling: str | None) -> str | None:
    return _DTYPES.get(spelling.lower(), spelling.lower()) if spelling else None


def _number(text: str | None) -> int:
    if not (text and text.strip().isdecimal() and len(text) < 19):
        raise DamagedError("its XML is corrupt: a size or an offset is no number")
    return int(text)
