"""`torch.load`, with the restricted unpickler that is its default from 2.6, and the devices of tensors."""

import pickletools
import re
from collections import Counter
from collections.abc import Iterator
from functools import cache, partial

from modelindex.checks.imports import standing
from modelindex.checks.runtimes.facts import Facts, Loader
from modelindex.checks.runtimes.judge import Gap, Need, condition
from modelindex.checks.runtimes.load_calls import CHECKPOINTS, LoadCall, merged
from modelindex.checks.runtimes.pickles import PYTHON_2, Pickled, judge_imports, read_need
from modelindex.checks.runtimes.releases import releases_of

_OPCODES = {ord(opcode.code): opcode.name for opcode in pickletools.opcodes}
_UNRESTRICTED = (
    "if you trust the file, call `torch.load(path, weights_only=False)`, and set `weights-only = false` in its target"
)
_DTYPE_CLASSES = {
    "uint": "UInt{}",
    "datetime": "DateTime{}",
    "timedelta": "TimeDelta{}",
    "str": "Str",
    "bytes": "Bytes",
    "void": "Void",
}
_MADE_BY = {
    "numpy.random._pickle.__randomstate_ctor": "numpy.random.mtrand.RandomState",
    "numpy.random._pickle.__generator_ctor": "numpy.random._generator.Generator",
}
_RENAMED = re.compile(r"numpy\._?core\..*|numpy\.ma\..*|pathlib\..*|torch\.[a-z]\w*")
"""The object's own name may be another than the pickled one, or it has none, so it is allowed under that name."""


def judge_checkpoint(need: Need, loader: Loader) -> Iterator[Gap]:
    pickled, call = read_need(need, loader)
    facts = loader.facts
    # The unrestricted loader follows this module to its new name.
    names = [name for name in pickled.imports if not name.startswith("torch.tensor.")]
    remedy = "load it in the release that wrote it, and save a state dict of ordinary tensors"
    gaps = list(judge_imports(names, loader, call, partial(_has, facts), remedy))
    if facts.features.get("weights_only_default") if call.weights_only is None else call.weights_only:
        missing = {gap.subject for gap in gaps if gap.reason == "import"}
        gaps += [gap for gap in _restricted(pickled, call, facts) if gap.subject not in missing]
    yield from gaps
    if "python2_array" in pickled.traits:
        yield PYTHON_2


def _has(facts: Facts, name: str) -> bool | None:
    if not name.startswith("torch."):
        return None
    return facts.globals is None or name in facts.global_names or name.rpartition(".")[0] not in _described_modules()


@cache
def _described_modules() -> frozenset[str]:
    names = frozenset[str]().union(*(facts.global_names for facts in releases_of("torch")))
    return frozenset(name.rpartition(".")[0] for name in names)


def needed_globals(imports: list[str], traits: list[str]) -> list[str]:
    """An object gets its state only if its class is allowed too, which numpy's pickles do not name."""
    dtypes = (re.findall(r"dtype:(\D+)(\d*)", trait) for trait in traits)
    classes = (_DTYPE_CLASSES.get(kind, kind.title() + "{}").format(bits) for found in dtypes for kind, bits in found)
    made = (_MADE_BY[name] for name in imports if name in _MADE_BY)
    return list(dict.fromkeys([*imports, *made, *(f"numpy.dtypes.{name}DType" for name in classes)]))


def _restricted(pickled: Pickled, call: LoadCall, facts: Facts) -> Iterator[Gap]:
    if facts.safe_globals is None or facts.opcodes is None:
        yield condition("if weights_only=True allows, which is not known of this release")
        return
    limit = "refuses that in torch.load with weights_only=True" + ", its default" * (call.weights_only is None)
    allowed, accepted = set(facts.safe_globals), bytes.fromhex(facts.opcodes)
    names = needed_globals(pickled.imports, pickled.traits)
    refused = [name for name in names if name not in allowed and not call.allows(name)]
    # No allow list helps with these.
    obstacles = {}
    if opcodes := [_OPCODES[opcode] for opcode in pickled.opcodes if opcode not in accepted]:
        opcode = "FRAME" if "FRAME" in opcodes else opcodes[0]
        obstacles[opcode] = f"its pickle has the opcode {opcode}" + " of protocols 4 and 5" * (opcode == "FRAME")
    if pickled.layout == "tar" and facts.features.get("weights_only_default"):
        obstacles["tar"] = "it has the tar format of torch 0.1"
    if "module_source" in pickled.traits:
        obstacles["module_source"] = "it holds whole modules with their source code"
    for kind, container in (("appends", "list"), ("setitems", "dict")):
        if not facts.features.get(f"safe_{kind}", True):
            filled = (name for name in pickled.named(kind) if name != "collections.Counter")
            obstacles |= {name: f"its pickle fills a {name} like a {container}" for name in filled}
    remedy = _UNRESTRICTED if obstacles or not facts.features.get("add_safe_globals", True) else _allow(refused, facts)
    for name in [name for name in refused if name in pickled.imports] or refused:
        yield Gap("weights-only", name, f"its pickle needs {name}", limit, remedy)
    for subject, found in obstacles.items():
        yield Gap("weights-only-opcode", subject, found, limit, _UNRESTRICTED)


def _allow(names: list[str], facts: Facts) -> str:
    """The line is made to be pasted, so it takes only plain names, and none that would let the file run code."""
    for name in names:
        if not all(map(str.isidentifier, name.split("."))) or standing(name) not in ("allowed", "unlisted"):
            return f"do not add {name} to the safe globals, as that would let any file run code. Only {_UNRESTRICTED}"
    # By `from`, since a package may hide its modules, as torch.optim does.
    imports: dict[str, list[str]] = {}
    listed, counts = [], Counter(name.rpartition(".")[2] for name in names)
    for name in names:
        module, _, own = name.rpartition(".")
        alias = name.replace(".", "_") if counts[own] > 1 else own
        imports.setdefault(module, []).append(own if alias == own else f"{own} as {alias}")
        is_pair = _RENAMED.fullmatch(name) and facts.features.get("weights_only_default")  # both came with 2.6
        listed.append(f'({alias}, "{name}")' if is_pair else alias)
    line = "".join(f"from {module} import {', '.join(own)}; " for module, own in imports.items())
    line += f"torch.serialization.add_safe_globals([{', '.join(listed)}])"
    return f"if you trust them, first run `{line}`, and list those names under `safe-globals` in the model's target"


def _devices_of(loader: Loader) -> list[str] | None:
    return ["cpu"] if loader.name == "torch-lite" else loader.facts.devices


def judge_devices(need: Need, loader: Loader) -> Iterator[Gap]:
    """The subject is the model's format, its calls and its tags, each on a line."""
    format, calls, *tags = need.subject.split("\n")
    can_map = format != "torch_export"
    location, present = merged(calls, [loader.call]).map_location, _devices_of(loader)
    tags = [tag for tag in ([location] if location and can_map else tags) if tag != "cpu"]
    if present is None:
        if tags:
            yield condition(f"on a host with {', '.join(tags)}" + ', or with map_location="cpu"' * can_map)
        return
    remedy = "move the model to the CPU with `.cpu()`, and export it again"
    if can_map and loader.name == "torch":
        function = "torch.load" if format in CHECKPOINTS else "load_pickle" if "package" in format else "torch.jit.load"
        remedy = f'pass `map_location="cpu"` to {function}, and set `map-location = "cpu"` in the model\'s target'
    for tag in tags:
        if tag not in present and f"{tag}:0" not in present and tag.removesuffix(":0") not in present:
            yield Gap("device", tag, f"it has tensors on {tag}", "has no such device", remedy)


def judge_cuda_code(need: Need, loader: Loader) -> Iterator[Gap]:
    present = _devices_of(loader)
    if present is not None and "cuda:0" not in present:
        remedy = "trace or script the model on the CPU, and take the device of a new tensor from an input"
        yield Gap("device", need.subject, "its code names a CUDA device", "has none", remedy, loads=True)
