"""How a model is loaded: the function, and the arguments that a team or a trainer gives `torch.load`."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

import msgspec
from msgspec import Struct

from modelindex.formats import FORMATS
from modelindex.warehouse.engine import literal

CHECKPOINTS = ("torch_checkpoint", "torch_legacy")
_FUNCTIONS = {
    "torch-lite": "_load_for_lite_interpreter",
    "paddle": "create_predictor",
    "onnxruntime": "InferenceSession on the CPU",
    "scikit-learn": "pickle.load or joblib.load",
}
"""For the loaders that do not stand for the first call of the format table."""


class LoadCall(Struct, frozen=True, kw_only=True, omit_defaults=True, rename="kebab"):
    """None leaves an argument to the release."""

    weights_only: bool | None = None
    safe_globals: tuple[str, ...] = ()
    """Globs of the names that the program defines and passes to `add_safe_globals`."""
    map_location: str | None = None

    def __or__(self, later: "LoadCall") -> "LoadCall":
        return LoadCall(
            weights_only=self.weights_only if later.weights_only is None else later.weights_only,
            safe_globals=self.safe_globals + later.safe_globals,
            map_location=later.map_location or self.map_location,
        )

    def allows(self, name: str) -> bool:
        return any(fnmatchcase(name, glob) for glob in self.safe_globals)

    @property
    def arguments(self) -> dict[str, object]:
        given: dict[str, object] = {"weights_only": self.weights_only, "map_location": self.map_location}
        return {name: value for name, value in given.items() if value is not None}

    def __str__(self) -> str:
        arguments = "".join(f", {name}={value!r}" for name, value in self.arguments.items())
        return f"torch.load(path{arguments})" + " with safe globals" * bool(self.safe_globals)


def call_of(settings: object) -> LoadCall:
    """From a runtime file or a part of the policy, which have the same three keys."""
    return msgspec.convert(settings, LoadCall, from_attributes=True)


Calls = list[tuple[str, LoadCall]]
"""Each with the condition on `path`, in SQL, under which it holds. A later one overrides an earlier."""

_RANDOM_STATE = ("numpy.*core.multiarray._reconstruct", "numpy.ndarray", "numpy.dtype", "numpy.dtypes.UInt32DType")
_TRAINER_FILES = {
    # The Trainer of transformers, and accelerate.
    r"rng_state(_\d+)?\.pth|random_states_\d+\.pkl": LoadCall(safe_globals=_RANDOM_STATE),
    r"(rank\d+-of-\d+-)?optimizer\.pt|optimizer(_\d+)?\.bin": LoadCall(map_location="cpu"),
    r"training_args\.bin|custom_checkpoint_\d+\.pkl": LoadCall(weights_only=False, map_location="cpu"),
    # DeepSpeed.
    r"\w*(mp_rank|layer)_[\w-]*(model|optim)_states\.pt": LoadCall(weights_only=False, map_location="cpu"),
}


def calls_column(calls: Calls) -> str:
    """SQL for the JSON list of the calls that hold for `path`. A trainer has the last word on its own files."""
    trainers = [(f"regexp_matches(path, {literal(f'/({name})$')})", call) for name, call in _TRAINER_FILES.items()]
    cases = (
        f"CASE WHEN {condition} THEN {literal(msgspec.json.encode(call).decode())} END"
        for condition, call in [*calls, *trainers]
    )
    return f"'[' || concat_ws(',', {', '.join(cases)}) || ']'"


def merged(calls: str, below: Iterable[LoadCall] = ()) -> LoadCall:
    """The call that a value of `calls_column` comes to."""
    whole = LoadCall()
    for call in (*below, *msgspec.json.decode(calls, type=list[LoadCall])):
        whole |= call
    return whole


def name_call(loader: str, format: str, call: LoadCall) -> str:
    if loader == "torch" and format in CHECKPOINTS:
        return str(call)
    if loader == "torch" and format == "torch_lite":
        return "torch.jit.load"
    return _FUNCTIONS.get(loader) or FORMATS[format].calls[0]
