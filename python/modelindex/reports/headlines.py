"""What matters most in the difference between two models, in a few words each."""

from collections import Counter
from collections.abc import Callable, Iterator

from modelindex.schema import Artifact, Difference, Graph
from modelindex.text import size

_SMALLEST_SHARE = 0.02
"""Of the weights, or of the file. A smaller change is no headline."""


def headlines(before: Artifact, after: Artifact) -> Iterator[str]:
    if before.status != "ok" or after.status != "ok":
        return
    was, now = _weight_bytes(before), _weight_bytes(after)
    growth = [_signed(now - was)] if was and now and abs(now - was) >= _SMALLEST_SHARE * was else []
    if parts := [*_retyped(_elements(before), _elements(after)), *growth]:
        yield f"weights {', '.join(parts)}"
    if before.sections and after.sections:
        old, new = (Counter({it.kind: it.size_bytes for it in model.sections}) for model in (before, after))
        for kind in old | new:
            if kind != "weights" and abs(new[kind] - old[kind]) >= _SMALLEST_SHARE * max(old.total(), new.total()):
                yield f"{kind} {_signed(new[kind] - old[kind])}"
    earlier = {graph.name: graph for graph in before.graphs}
    for graph in after.graphs:
        if graph.name in earlier:
            yield from (f"{graph.name}: {text}" for text in _costs(earlier[graph.name], graph))
    was, now = (sum(delegate.calls for delegate in model.delegates) for model in (before, after))
    yield from _changed("delegate calls", was, now)


def without_renames(differences: list[Difference]) -> list[Difference]:
    """Leaves out each tensor that went with one that came, if they have one dtype and shape."""
    tensors = [it for it in differences if it.aspect == "tensor" and it.change != "changed"]
    went, came = Counter(it.before for it in tensors), Counter(it.after for it in tensors)
    pairs = Counter({(change, value): n for value, n in (went & came).items() for change in ("added", "removed")})
    kept = []
    for it in differences:
        if it.aspect == "tensor" and pairs[key := (it.change, it.before or it.after)]:
            pairs[key] -= 1
        else:
            kept.append(it)
    return kept


def _weight_bytes(model: Artifact) -> int | None:
    """The section leaves out bundled inputs and unused weights, but also what companions hold."""
    stored = sum(it.size_bytes for it in model.sections if it.kind == "weights")
    return stored if stored and (model.weight_bytes or 0) <= (model.size_bytes or 0) else model.weight_bytes


def _elements(model: Artifact) -> Counter[str]:
    counts: Counter[str] = Counter()
    for tensor in model.tensors:
        if tensor.dtype and not tensor.optimizer_state:
            counts[tensor.dtype] += tensor.numel or 0
    return +counts


def _retyped(old: Counter[str], new: Counter[str]) -> Iterator[str]:
    """From the dtype that lost most elements to the one that gained most."""
    for source, lost in (old - new).most_common(1):
        for target, gained in (new - old).most_common(1):
            share = min(lost / old.total(), gained / new.total())
            if share >= _SMALLEST_SHARE:
                yield f"{source} to {target}" + (f" ({share:.0%} of them)" if share < 0.9 else "")


def _costs(old: Graph, new: Graph) -> Iterator[str]:
    yield from _changed("MACs", old.macs, new.macs)
    shares = (
        round(100 * it.delegated_macs / it.macs) if it.macs and it.delegated_macs is not None else None
        for it in (old, new)
    )
    yield from _changed("delegated MACs", next(shares), next(shares), "{}%".format)
    yield from _changed("planned memory", old.planned_bytes, new.planned_bytes, size)


def _changed(name: str, old: int | None, new: int | None, spell: Callable[[int], str] = "{:,}".format) -> Iterator[str]:
    if old is not None and new is not None and spell(old) != spell(new):
        yield f"{name} {spell(old)} to {spell(new)}"


def _signed(step: int) -> str:
    return "+" * (step > 0) + size(step)
