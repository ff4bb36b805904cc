"""Time modelindex as whole processes, beside its baselines. Prints the tables of docs/performance.md.

Inputs are written to the scratch folder on first need, and kept. All groups take about 20 minutes and 10 GB.
"""

import argparse
import os
import random
import shutil
import sys
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import inputs
import modelindex
from modelindex.warehouse.queries import saved_queries
from timing import COST_HEADINGS, MODELINDEX, cost_table, race, table

FIXTURES = inputs.FIXTURES


class Bench:
    def __init__(self, scratch: Path, seed: int) -> None:
        self.scratch, self.seed = scratch / f"seed{seed}", seed
        self.scratch.mkdir(parents=True, exist_ok=True)
        self.out = self.scratch / "out"

    def input(self, name: str, write: Callable[[Path], object]) -> Path:
        path = self.scratch / name
        if not path.exists():
            draft = self.scratch / f"draft-{name}"
            shutil.rmtree(draft, ignore_errors=True)
            write(draft)
            draft.rename(path)
            os.sync()
        return path

    def fleet(self, models: int, deep: bool = False) -> Path:
        name = f"{'deep' if deep else 'torch'}{models}"
        return self.input(name, lambda path: inputs.fleet(path, models, self.seed, deep))

    def crawl(self, root: Path, *options: object) -> list[object]:
        return [MODELINDEX, "crawl", root, "-w", self.out / "warehouse", *options]

    def clear(self) -> None:
        shutil.rmtree(self.out, ignore_errors=True)

    def baselines(self) -> None:
        fleet, small = self.fleet(30_000), self.fleet(3000)
        commands: dict[str, list[object]] = {
            "`plain_python.py`": [
                sys.executable,
                Path(__file__).with_name("plain_python.py"),
                fleet,
                self.out / "plain",
            ],
            "first crawl": self.crawl(fleet),
            "`find`": find(fleet),
            "second crawl": self.crawl(fleet),
            "first crawl, `--jobs 1`": [MODELINDEX, "crawl", fleet, "-w", self.out / "one", "--jobs", 1],
            "picklescan, on 3,000 models": [sys.executable, "-m", "picklescan", "--path", small],
        }
        cost_table("30,000 torch models", race(commands, before=self.clear))

    def scale(self) -> None:
        roots = {f"{count:,} torch": self.fleet(count) for count in (1, 10_000, 100_000)}
        roots["10,000 ExecuTorch, .pt2 and Paddle"] = self.fleet(10_000, deep=True)
        roots["1,000,000 other files"] = self.input("others", lambda path: inputs.other_files(path, 10**6, 1000))
        roots["100,000 other files, one folder"] = self.input(
            "flat", lambda path: inputs.other_files(path, 10**5, 10**5)
        )

        def row(name: str, root: Path) -> list[str]:
            costs = race({"find": find(root), "first": self.crawl(root), "second": self.crawl(root)}, before=self.clear)
            return [name, *costs["first"].cells(), f"{costs['second'].seconds:.3f}", f"{costs['find'].seconds:.3f}"]

        table(["First crawl", *COST_HEADINGS, "Second crawl s", "`find` s"], (row(*item) for item in roots.items()))

    def cold(self) -> None:
        fleet = self.fleet(10_000)

        def evict() -> None:
            self.clear()
            for path in filter(Path.is_file, fleet.rglob("*")):
                with path.open("rb") as file:
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

        commands: dict[str, list[object]] = {
            "`plain_python.py`": [sys.executable, Path(__file__).with_name("plain_python.py"), fleet, self.out],
            "first crawl": self.crawl(fleet),
            "first crawl, `--jobs 16`": self.crawl(fleet, "--jobs", 16),
        }
        costs = {name: race({name: command}, before=evict)[name] for name, command in commands.items()}
        cost_table("10,000 torch models, contents not cached", costs)

    def commands(self) -> None:
        lite, other = FIXTURES / "torch/lite.ptl", FIXTURES / "torch/lite_optimized.ptl"
        commands: dict[str, list[object]] = {
            "--help": [],
            "inspect --format json": [lite],
            "inspect": [lite],
            "show-pickle": [lite],
            "diff": [lite, other],
            "graph": [FIXTURES / "executorch/conv.pte", "-o", self.scratch / "graph.dot"],
            "check": [lite],
            "runtime list": [],
        }
        timed = {f"`{name}`": [MODELINDEX, *name.split(), *arguments] for name, arguments in commands.items()}
        cost_table(
            "One small file", race({'`python -c "import typer"`': [sys.executable, "-c", "import typer"]} | timed, 15)
        )

    def large(self) -> None:
        files = {
            "checkpoint, 100,000 tensors": self.input(
                "many.pt", lambda it: inputs.checkpoint(it, 10**5, random.Random(1))
            ),
            "safetensors, 10,000 tensors, 10 GB": self.input(
                "big.safetensors", lambda it: inputs.safetensors(it, 10**4)
            ),
            "GGUF, 150,000 tokens, 10 GB": self.input("big.gguf", lambda it: inputs.gguf(it, 150_000, 300)),
            "ONNX, 10,000 nodes, 2 GB": self.input("big.onnx", lambda it: inputs.onnx(it, 10**4, 490, 1024)),
        }
        # Written by tests/fixtures/make_executorch.py and make_paddle.py with --large.
        for path in sorted(self.scratch.parent.glob("frameworks/**/*")):
            if path.suffix in (*inputs.DEEP_SUFFIXES, ".ff", ".json"):
                model = modelindex.inspect(path)
                nodes = sum(graph.node_count or 0 for graph in model.graphs)
                files[f"`{path.name}` ({model.format}), {nodes:,} nodes, 1 GB"] = path
        cost_table("`inspect`", race({name: [MODELINDEX, "inspect", path] for name, path in files.items()}))

    def api(self) -> None:
        lite, other = FIXTURES / "torch/lite.ptl", FIXTURES / "torch/lite_optimized.ptl"
        calls: dict[str, Callable[[], object]] = {
            f"`{name}`": partial(getattr(modelindex, name), *arguments)
            for name, *arguments in [
                *((name, lite) for name in ("read_bytecode_version", "is_lite_module", "is_script_module")),
                *((name, lite) for name in ("is_mobile_optimized", "read_pickle")),
                ("diff", lite, other),
                ("read_etrecord", FIXTURES / "executorch/conv.etrecord"),
                ("read_pt2", FIXTURES / "executorch/conv.pt2"),
                ("read_paddle_model", FIXTURES / "paddle/cnn"),
            ]
        }
        self.clear()
        modelindex.crawl(FIXTURES, self.out)
        with modelindex.connect(self.out) as connection:
            samples = (
                "SELECT format, arg_max(path, size_bytes) FROM artifacts WHERE status = 'ok' GROUP BY 1 ORDER BY 1"
            )
            calls |= {
                f"`inspect`, {it}": partial(modelindex.inspect, path) for it, path in connection.sql(samples).fetchall()
            }
        calls["`connect`"] = lambda: modelindex.connect(self.out).close()
        rows = ([name, f"{min(timeit.repeat(call, number=10, repeat=5)) * 100:.2f}"] for name, call in calls.items())
        table(["Python, on a fixture", "ms"], rows)

    def queries(self) -> None:
        fleet = self.fleet(100_000)
        self._time_queries("100,000 models", self.input("fresh", lambda path: modelindex.crawl(fleet, path)))

    def history(self) -> None:
        fleet = self.fleet(100_000)
        self._time_queries("After 365 crawls", self.input("aged", lambda it: crawl_for_a_year(fleet, it, self.seed)))

    def _time_queries(self, heading: str, warehouse: Path) -> None:
        commands = {"start-up: `query 'SELECT 1'`": ["query", "SELECT 1"]}
        for name, saved in saved_queries().items():
            needed = [f"--param={key}=aten::conv2d" for key, it in saved.parameters.items() if it.default is None]
            commands[f"`query {name}`"] = ["query", name, *needed]
        commands["`check`"] = ["check"]
        commands["`check --runtime torch-lite==1.10`"] = ["check", "--runtime", "torch-lite==1.10"]
        commands["`report`"] = ["report", "-o", str(self.scratch / "report.html")]
        commands["`export`"] = ["export"]
        cost_table(heading, race({name: [MODELINDEX, *words, "-w", warehouse] for name, words in commands.items()}))


def find(root: Path) -> list[object]:
    return ["find", root, "-type", "f", "-printf", r"%s %T@\n"]


def crawl_for_a_year(fleet: Path, warehouse: Path, seed: int) -> None:
    """Each night, one project's models are written anew: a quarter of a percent of the fleet."""
    modelindex.crawl(fleet, warehouse)
    projects, rng = sorted(fleet.glob("*/*")), random.Random(seed)
    for _ in range(365):
        project = rng.choice(projects)
        for model in project.glob("*/*.pt*"):
            model.touch()
        modelindex.crawl(project, warehouse)


def main() -> None:
    groups = ["baselines", "scale", "cold", "commands", "large", "api", "queries", "history"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--only", nargs="+", choices=groups, default=groups)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    bench = Bench(args.scratch.absolute(), args.seed)
    for group in args.only:
        getattr(bench, group)()


if __name__ == "__main__":
    main()
