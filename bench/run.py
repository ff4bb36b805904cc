"""Time modelindex as whole processes, beside its baselines. Prints the tables of docs/performance.md.

Inputs are written to the scratch folder on first need, and kept. All groups take about 25 minutes and 10 GB.
`network` needs a C compiler and libfuse3, and `loaders` a Python with the frameworks in FRAMEWORK_PYTHON.
"""

import argparse
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import time
import timeit
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import inputs
import modelindex
from modelindex.warehouse.queries import saved_queries
from timing import COST_HEADINGS, MODELINDEX, cost_table, race, table

FIXTURES = inputs.FIXTURES
SHARDED = FIXTURES / "other/sharded"
HERE = Path(__file__).parent


class Bench:
    def __init__(self, scratch: Path, seed: int, shrink: int) -> None:
        self.scratch = scratch / (f"seed{seed}" if shrink == 1 else f"seed{seed}-shrunk{shrink}")
        self.seed, self.shrink = seed, shrink
        self.scratch.mkdir(parents=True, exist_ok=True)
        self.out = self.scratch / "out"

    def size(self, count: int) -> int:
        return max(1, count // self.shrink)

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
        return self.input(name, lambda path: inputs.fleet(path, self.size(models), self.seed, deep))

    def hub_fleet(self, models: int, mixed: bool = False) -> Path:
        name = f"{'hub' if mixed else 'safetensors'}{models}"
        return self.input(name, lambda path: inputs.hub_fleet(path, self.size(models), self.seed, mixed))

    def crawl(self, root: Path, *options: object) -> list[object]:
        return [MODELINDEX, "crawl", root, "-w", self.out / "warehouse", *options]

    def clear(self) -> None:
        shutil.rmtree(self.out, ignore_errors=True)

    def count(self, query: str, warehouse: Path | None = None) -> int:
        with modelindex.connect(warehouse or self.out / "warehouse") as connection:
            return int(connection.sql(query).fetchall()[0][0] or 0)

    def require(self, models: int, share: float = 1) -> int:
        """A crawl that read less would be quick too. Gives its tensors."""
        read = self.count("SELECT count(*) FROM models WHERE status = 'ok' AND parameter_count IS NOT NULL")
        if not share * models <= read <= models:
            sys.exit(f"the crawl read {read} of {models} models")
        if self.count("SELECT sum(files_read) FROM crawls WHERE crawl_id > 1"):
            sys.exit("the second crawl read files again")
        return self.count("SELECT count(*) FROM tensors")

    def baselines(self) -> None:
        fleet, small = self.fleet(30_000), self.fleet(3000)
        commands: dict[str, list[object]] = {
            "`plain_python.py`": script("plain_python.py", fleet, self.out / "plain"),
            "first crawl": self.crawl(fleet),
            "`find`": find(fleet),
            "second crawl": self.crawl(fleet),
            "first crawl, `--jobs 1`": [MODELINDEX, "crawl", fleet, "-w", self.out / "one", "--jobs", 1],
            "picklescan, on 3,000 models": [sys.executable, "-m", "picklescan", "--path", small],
        }
        cost_table("30,000 torch models", race(commands, before=self.clear))
        self.require(self.size(30_000))

    def scale(self) -> None:
        roots = {f"{count:,} torch": self.fleet(count) for count in (1, 10_000, 100_000)}
        roots["10,000 ExecuTorch, .pt2 and Paddle"] = self.fleet(10_000, deep=True)
        roots["1,000,000 other files"] = self.input(
            "others", lambda path: inputs.other_files(path, self.size(10**6), 1000)
        )
        roots["100,000 other files, one folder"] = self.input(
            "flat", lambda path: inputs.other_files(path, self.size(10**5), 10**5)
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
            "`plain_python.py`": script("plain_python.py", fleet, self.out),
            "first crawl": self.crawl(fleet),
            "first crawl, `--jobs 16`": self.crawl(fleet, "--jobs", 16),
        }
        costs = {name: race({name: command}, before=evict)[name] for name, command in commands.items()}
        cost_table("10,000 torch models, contents not cached", costs)

    def network(self) -> None:
        program, mount = self.scratch / "slow_disk", self.scratch / "mount"
        flags = subprocess.check_output(["pkg-config", "--cflags", "--libs", "fuse3"], text=True).split()
        subprocess.run(["cc", "-O2", "-o", program, HERE / "slow_disk.c", *flags], check=True)
        commands = {
            "`plain_python.py`": script("plain_python.py", mount, self.out / "plain"),
            "first crawl": self.crawl(mount),
            "`find`": find(mount),
            "second crawl": self.crawl(mount),
        }
        disk = partial(slow_disk, program, self.fleet(1000), mount)
        cost_table("1,000 torch models, 1 ms a call", race(commands, before=self.clear, around=disk))
        self.require(self.size(1000))

        writers: dict[str, Callable[[Path], None]] = {
            "model.onnx": lambda it: inputs.onnx(it, 400, 200, 512),
            "model.pdmodel": lambda it: inputs.paddle(it, 200, 512),
            "model.safetensors": lambda it: inputs.safetensors(it, inputs.layer_names(200)),
            "model.pt": lambda it: inputs.large_checkpoint(it, 200, 512),
        }

        def write(name: str, root: Path) -> None:
            for number in range(self.size(100)):
                (root / str(number)).mkdir(parents=True)
                writers[name](root / str(number) / name)

        costs = {}
        for name in writers:
            disk = partial(slow_disk, program, self.input(f"real-{name}", partial(write, name)), mount)
            costs |= race({f"`{name}`": self.crawl(mount)}, before=self.clear, around=disk)
            assert self.require(self.size(100)) == 200 * self.size(100)
        cost_table("First crawl of 100 models of 200 MiB, 1 ms a call", costs)

    def hub(self) -> None:
        fleet = self.hub_fleet(3000)
        commands = {"the library, only listing": script("list_safetensors.py", fleet), "first crawl": self.crawl(fleet)}
        cost_table("3,000 safetensors models", race(commands, before=self.clear))
        assert self.require(self.size(3000)) == int(subprocess.check_output(script("list_safetensors.py", fleet)))

        def row(name: str, root: Path, models: int) -> list[str]:
            cost = race({name: self.crawl(root)}, before=self.clear)[name]
            tensors = self.require(self.size(models))
            return [f"{models:,} {name} models", *cost.cells(), f"{tensors:,}", f"{cost.seconds / tensors * 1e6:.2f}"]

        rows = [row("hub", self.hub_fleet(2500, mixed=True), 2500), row("torch", self.fleet(10_000), 10_000)]
        table(["First crawl", *COST_HEADINGS, "Tensors", "µs a tensor"], rows)

    def loaders(self) -> None:
        fleet, models = self.fleet(10_000, deep=True), self.size(10_000)
        ours = race({"crawl": self.crawl(fleet)}, before=self.clear)["crawl"].cpu_seconds / models
        self.require(models, share=0.7)  # some programs have no weights
        files = sorted(path for path in fleet.rglob("*") if path.suffix in inputs.DEEP_SUFFIXES)
        sample = random.Random(self.seed).sample(files, min(models, 400))
        command = [os.environ["FRAMEWORK_PYTHON"], HERE / "loaders.py", *sample]
        costs = json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL).splitlines()[-1])
        costs["all"] = [seconds for own in costs.values() for seconds in own]
        means = {f"its framework's loader: {kind}": (len(own), statistics.mean(own)) for kind, own in costs.items()}
        means["first crawl, with its start-up"] = models, ours
        rows = ([name, f"{count:,}", f"{seconds * 1000:.2f}"] for name, (count, seconds) in means.items())
        table(["ExecuTorch, .pt2 and Paddle", "Models", "CPU ms a model"], rows)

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
            "check --runtime torch-lite==1.10": [lite],
            "runtime list": [],
            "runtime show torch==2.10": [],
            "runtime which": [lite],
        }
        timed = {f"`{name}`": [MODELINDEX, *name.split(), *arguments] for name, arguments in commands.items()}
        timed["`inspect`, a model's folder"] = [MODELINDEX, "inspect", SHARDED]
        timed["`diff`, two folders"] = [MODELINDEX, "diff", SHARDED, SHARDED]
        cost_table(
            "One small file", race({'`python -c "import typer"`': [sys.executable, "-c", "import typer"]} | timed, 15)
        )

    def large(self) -> None:
        many = self.input("many.pt", lambda it: inputs.checkpoint(it, self.size(10**5), random.Random(1)))
        shards = self.input("shards", lambda it: inputs.hub_model(it, max(163, self.size(90_000)), 163))
        files = {
            "checkpoint, 100,000 tensors": many,
            "a folder of 163 shards and their index, 90,000 tensors": shards,
            "safetensors, 10,000 tensors, 10 GB": self.input(
                "big.safetensors", lambda it: inputs.safetensors(it, inputs.layer_names(10**4))
            ),
            "GGUF, 150,000 tokens, 10 GB": self.input("big.gguf", lambda it: inputs.gguf(it, 150_000, 300)),
            "ONNX, 10,000 nodes, 2 GB": self.input("chain.onnx", lambda it: inputs.onnx(it, 10**4, 490, 1024)),
        }
        # Written by tests/fixtures/make_executorch.py and make_paddle.py with --large.
        for path in sorted(self.scratch.parent.glob("frameworks/**/*")):
            if path.suffix in (*inputs.DEEP_SUFFIXES, ".ff", ".json"):
                model = modelindex.inspect(path)
                nodes = sum(graph.node_count or 0 for graph in model.graphs)
                files[f"`{path.name}` ({model.format}), {nodes:,} nodes, 1 GB"] = path
        assert all(modelindex.inspect(path).status == "ok" for path in files.values())
        cost_table("`inspect`", race({name: [MODELINDEX, "inspect", path] for name, path in files.items()}))

        retrained = self.input("retrained.pt", lambda it: inputs.retrain(shutil.copyfile(many, it), random.Random(2)))
        records = self.input("records.pkl", lambda it: inputs.records(it, self.size(10**6)))
        commands: dict[str, list[object]] = {
            "`diff`, 100,000 retrained tensors": [MODELINDEX, "diff", many, retrained],
            "`show-pickle --depth 1`, 1,000,000 records": [MODELINDEX, "show-pickle", records, "--depth", 1],
            "`crawl`, the 163 shards": self.crawl(shards),
        }
        cost_table("Large files", race(commands, before=self.clear))
        self.require(1)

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
                ("draw", FIXTURES / "executorch/conv.pte"),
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
        calls["`connect(in_memory=True)`"] = lambda: modelindex.connect(self.out, in_memory=True).close()
        calls["`inspect`, a model's folder"] = partial(modelindex.inspect, SHARDED)
        calls["`check`, one file"] = partial(modelindex.check, [lite])
        calls["`crawl`, all fixtures, unchanged"] = partial(modelindex.crawl, FIXTURES, self.out)
        calls["`report`, all fixtures"] = partial(modelindex.report, self.out)
        rows = ([name, f"{min(timeit.repeat(call, number=1, repeat=9)) * 1000:.2f}"] for name, call in calls.items())
        table(["Python, on a fixture", "ms"], rows)

    def night(self) -> None:
        def write(folder: Path) -> None:
            inputs.fleet(fleet := self.scratch / "night-fleet", self.size(10_000), self.seed)
            modelindex.crawl(fleet, folder)
            rng = random.Random(self.seed)
            for path in fleet.rglob("model.pt"):
                inputs.retrain(path, rng)
            modelindex.crawl(fleet, folder)
            shutil.rmtree(fleet)

        warehouse = self.input("night", write)
        retrained = self.count("SELECT count(DISTINCT path) FROM differences WHERE aspect = 'weights'", warehouse)
        assert retrained == self.size(5000)
        commands = {
            "`report`": ["report", "-o", self.scratch / "report.html"],
            "`query what-changed`": ["query", "what-changed"],
            "`query summary --as-of 1`": ["query", "summary", "--as-of", 1],
        }
        timed = {name: [MODELINDEX, *words, "-w", warehouse] for name, words in commands.items()}
        cost_table("After 5,000 of 10,000 models were retrained", race(timed))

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
        for format in ("parquet", "duckdb"):
            output = str(self.scratch / f"export.{format}")
            commands[f"`export --format {format}`"] = ["export", "--format", format, "-o", output]
        cost_table(heading, race({name: [MODELINDEX, *words, "-w", warehouse] for name, words in commands.items()}))


def script(name: str, *arguments: object) -> list[object]:
    return [sys.executable, HERE / name, *arguments]


@contextmanager
def slow_disk(program: Path, folder: Path, mount: Path) -> Iterator[None]:
    """Mounted anew, so that nothing is cached."""
    mount.mkdir(exist_ok=True)
    with subprocess.Popen([program, folder, mount]) as server:
        try:
            while not mount.is_mount():
                if server.poll() is not None:
                    sys.exit(f"{mount} cannot be mounted: is FUSE allowed?")
                time.sleep(0.01)
            yield
        finally:
            server.terminate()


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
    groups = [
        "baselines",
        "scale",
        "cold",
        "network",
        "hub",
        "loaders",
        "commands",
        "large",
        "api",
        "night",
        "queries",
        "history",
    ]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--only", nargs="+", choices=groups, default=groups)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--shrink", type=int, default=1, help="divide the inputs' sizes by this, to try a group out")
    args = parser.parse_args()
    bench = Bench(args.scratch.absolute(), args.seed, args.shrink)
    for group in args.only:
        getattr(bench, group)()


if __name__ == "__main__":
    main()
