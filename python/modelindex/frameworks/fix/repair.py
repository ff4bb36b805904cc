"""What every framework's repairs take and give."""

from dataclasses import dataclass, field

from msgspec.structs import replace

from modelindex.checks.findings import Conversion
from modelindex.checks.runtimes.load_calls import CHECKPOINTS
from modelindex.errors import FrameworkError, UsageError
from modelindex.frameworks.probe.feeds import Feed
from modelindex.frameworks.probe.values import Comparison, NamedArray, compare
from modelindex.frameworks.process.loading import Frameworks
from modelindex.schema import Artifact

SCRIPT_FORMATS = ("torchscript", "torch_lite", "torch_lite_flatbuffer")
FLATBUFFER_BYTECODE = 9
OLDEST_BYTECODE = 4


@dataclass(frozen=True)
class Remedy:
    conversion: Conversion
    feeds: tuple[str, ...]
    fetches: tuple[str, ...]

    def require_fit(self, model: Artifact) -> None:
        if (self.feeds or self.fetches) and model.framework != "paddle":
            raise UsageError(f"--feed and --fetch prune a Paddle program, and {model.path} is {model.format}")
        if self.conversion.state_dict and model.format not in CHECKPOINTS:
            raise UsageError(f"--state-dict is for what torch.save wrote, and {model.path} is {model.format}")
        if replace(self.conversion, state_dict=False) != Conversion() and model.format not in SCRIPT_FORMATS:
            options = "--optimize, --lite, --bytecode, --deduplicate, --strip-inputs and --strip-debug"
            raise UsageError(f"{options} are for TorchScript; {model.path} is none")
        if self.conversion.bytecode not in (None, *range(OLDEST_BYTECODE, FLATBUFFER_BYTECODE + 1)):
            raise UsageError(f"--bytecode takes {OLDEST_BYTECODE} to {FLATBUFFER_BYTECODE}")


@dataclass
class Repair:
    steps: list[str] = field(default_factory=list)
    comparisons: list[Comparison] = field(default_factory=list)
    """Of the new model's outputs or tensors with the old one's."""
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class FixOptions:
    """The frameworks, and how the user wants them used."""

    frameworks: Frameworks
    trust: bool
    inputs: Feed
    compare: bool
    tolerance: float | None


def compare_all(old: list[NamedArray], new: list[NamedArray], tolerance: float | None) -> list[Comparison]:
    """Raises unless all agree."""
    if [value.name for value in old] != [value.name for value in new]:
        lost = {value.name for value in old} ^ {value.name for value in new}
        raise FrameworkError(
            f"nothing was written: only one of the two models has {min(lost, default='this order of values')}"
        )
    comparisons = [compare(*pair, tolerance) for pair in zip(old, new, strict=True)]
    if parted := next((each for each in comparisons if not each.agrees), None):
        raise FrameworkError(
            f"nothing was written: {parted.name} of the new model differs from the old one's by {parted.max_error:.3g}"
            f" ({parted.relative_error:.3g} of its magnitude; see --tolerance)"
        )
    return comparisons


def not_compared(why: str) -> UsageError:
    return UsageError(
        f"nothing was written, as the new model cannot be compared with the old one: {why}."
        " Give its inputs with --shape or --inputs, or pass --no-compare"
    )
