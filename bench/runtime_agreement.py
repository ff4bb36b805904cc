"""Measure how well the verdicts on runtimes agree with what real releases did.

    python bench/runtime_agreement.py TRUTH.jsonl... [--root FOLDER]

A line of a truth file is {"path": ..., "extra": {LOADER: {RELEASE: outcome}}}, where LOADER is a key of LOADERS below.
`extra.newest_loaders` has "FUNCTION RELEASE" keys instead. An outcome of true or "ok" means that the model loaded.
`bench/runtime_truth.py` writes such a file. A damaged model counts as flagged, since `check` reports it.
The exit code is 1 if any model is flagged for a release that loaded it.
"""

import argparse
import json
import sys
from collections import Counter, defaultdict
from pathlib import Path

from modelindex.checks.runtimes import Runtime, register_runtimes, resolve_runtime
from modelindex.checks.runtimes.load_calls import LoadCall
from modelindex.crawler.ad_hoc import connect_paths
from modelindex.paths import spell
from msgspec.structs import replace

LOADERS = {
    "lite_load": "torch-lite",
    "jit_load": "torch",
    "torch_load": "torch",
    "torch.export.load": "torch",
    "torch.load": "torch",
    "joblib.load": "scikit-learn",
    "pickle.load": "numpy",
    "runtime": "executorch",
    "parse_etrecord": "executorch",
    "FlatTensorSerializer.deserialize": "executorch",
    "paddle_load": "paddle",
    "InferenceSession": "onnxruntime",
    "litert.Interpreter": "litert",
    "tflite_runtime.Interpreter": "tflite-runtime",
}
CALLS = {"torch_load": LoadCall(weights_only=False, map_location="cpu"), "jit_load": LoadCall(map_location="cpu")}


def runtime_of(function, release):
    """As runtime_truth.py calls it, on a host without a GPU. A release may go on with others: `1.5,numpy==1.26`."""
    specs = f"{LOADERS[function]}=={release}{'+cpu' * (function == 'torch.load')}"
    loaders = [loader for spec in specs.split(",") for loader in resolve_runtime(spec).loaders]
    name = f"{specs} ({function})" if function in CALLS else specs
    return Runtime(name, [replace(loader, call=CALLS.get(function, LoadCall())) for loader in loaders])


def outcomes(extra):
    for function, results in extra.items():
        if function in LOADERS:
            yield from ((function, release, outcome) for release, outcome in results.items())
    for key, outcome in (extra.get("newest_loaders") or {}).items():
        function, release = key.split()
        if function in LOADERS:
            yield function, release, outcome


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("truth", nargs="+", type=Path)
    parser.add_argument("--root", type=Path, help="what the paths are relative to [default: above the truth's folder]")
    arguments = parser.parse_args()
    trials = []
    for truth in arguments.truth:
        for row in map(json.loads, truth.read_text(encoding="utf-8").splitlines()):
            path = spell((arguments.root or truth.absolute().parent.parent) / row["path"])
            for function, release, outcome in outcomes(row.get("extra", {})):
                trials.append((function, path, runtime_of(function, release), outcome))

    with connect_paths(sorted({path for _, path, _, _ in trials})) as connection:
        register_runtimes(connection, (runtime for _, _, runtime, _ in trials))
        sound = dict(connection.execute("SELECT path, status = 'ok' FROM artifacts").fetchall())
        refused = connection.execute("SELECT path, runtime, list(message) FROM refusals GROUP BY ALL").fetchall()
    messages = {(path, runtime): reasons for path, runtime, reasons in refused}

    counts = defaultdict(Counter)
    for function, path, runtime, outcome in trials:
        if path not in sound:
            continue  # no model
        flagged = messages.get((path, runtime.name)) or (not sound[path] and ["damaged"])
        loaded = outcome in (True, "ok")
        counts[function][loaded, bool(flagged)] += 1
        if loaded and flagged:
            print(f"false alarm: {function} {runtime.name} {path}: {flagged[0]}")
        elif not loaded and not flagged:
            print(f"missed: {function} {runtime.name} {path}: {' '.join(str(outcome).split())[:200]}")
    print(f"{'loader':34}{'loads':>7}{'false alarms':>14}{'refusals':>10}{'flagged':>9}")
    for function, count in counts.items():
        loads, refusals = count[True, True] + count[True, False], count[False, True] + count[False, False]
        share = f" ({count[False, True] / refusals:.1%})" if refusals else ""
        print(f"{function:34}{loads:7}{count[True, True]:14}{refusals:10}{count[False, True]:9}{share}")
    if not counts:
        sys.exit("no model of the truth was found")
    sys.exit(any(count[True, True] for count in counts.values()))


if __name__ == "__main__":
    main()
