"""Hold `probe` against the intermediate values that Paddle's own releases computed.

Usage: probe_truth.py TRUTH.jsonl [--python PATH]

A row's `extra.probe` maps variables to their shape, sum, min, max and first values, for an input of ones. Paths are
relative to the parent of the truth file's folder. Exits 1 if any number is off.
"""

import argparse
import json
import sys
from pathlib import Path

import modelindex
import numpy as np

TOLERANCE = 1e-4


def errors(value, truth):
    """Each number's error, relative to itself. Terms of both signs cancel in a sum, so there it is relative to them."""
    found = value.statistics()
    yield "shape", float(value.shape != truth["shape"])
    pairs = [(key, found[key], truth[key]) for key in ("sum", "min", "max")]
    for key, ours, theirs in pairs + [("first", *pair) for pair in zip(found["first"], truth["first"], strict=True)]:
        terms = np.abs(value.array).sum()
        cancelled = key == "sum" and abs(theirs) < terms * TOLERANCE
        yield key, abs(ours - theirs) / (terms if cancelled else abs(theirs) or 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("truth", type=Path)
    parser.add_argument("--python")
    arguments = parser.parse_args()
    rows = map(json.loads, arguments.truth.read_text(encoding="utf-8").splitlines())
    probed = {row["path"]: row["extra"]["probe"] for row in rows if "probe" in row.get("extra", {})}
    worst = []
    for path, truths in probed.items():
        file = arguments.truth.absolute().parent.parent / path
        found = modelindex.probe(file, list(truths), environment=modelindex.Environment(arguments.python))
        values = {value.name: value for value in found.values}
        for name, truth in truths.items():
            key, error = max(errors(values[name], truth), key=lambda pair: pair[1])
            worst.append(error)
            if not error <= TOLERANCE:
                print(f"{path}: the {key} of {name} is off by {error:.2g}")
    agreeing = sum(error <= TOLERANCE for error in worst)
    print(f"{agreeing} of {len(worst)} values in {len(probed)} models agree; the largest error is {max(worst):.2g}")
    return int(agreeing < len(worst))


if __name__ == "__main__":
    sys.exit(main())
