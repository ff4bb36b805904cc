"""Add what decides `torch.load` to the facts on torch that modelindex ships.

    python tools/derive_torch_load.py unpickler PYTHON...
    python tools/derive_torch_load.py names WHEEL...

`unpickler` runs each PYTHON's torch, of any build, for the limits of its restricted loader. `names` reads the sources
in one wheel of every known release, for any platform, and notes which modules and classes of the others each lacks.
"""

import argparse
import json
import re
import subprocess
import zipfile
from pathlib import Path

from derive_runtimes import write_releases
from modelindex.checks.runtimes.facts import series_of
from modelindex.checks.runtimes.pickles import prefixes
from modelindex.checks.runtimes.releases import releases_of
from modelindex.frameworks import describe_runtime

ASK = "import json, runpy, sys, torch; print(json.dumps([torch.__version__, runpy.run_path(sys.argv[1])['{}'](torch)]))"
NEVER_PICKLED = re.compile(r"torch\.(_C|_inductor|_dynamo|_vendor|testing|onnx|bin|include|lib|utils\.benchmark)\b")
DEFINED = re.compile(r"^(?:class (\w+)|def (\w*(?:rebuild|reduce_\w*module)\w*)|(\w+)\.__module__ = )", re.M)
OPEN_ENDED = re.compile(r"import \*|^def __getattr__|globals\(\)|sys\.modules", re.M)


def add_unpicklers(releases, pythons):
    for python in pythons:
        command = [python, "-c", ASK.format(describe_runtime.torch_unpickler.__name__), describe_runtime.__file__]
        release, found = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        facts = releases[series_of(release)]
        facts.safe_globals, facts.opcodes = found["safe_globals"], found["opcodes"]
        facts.features = dict(sorted((facts.features | found["features"]).items()))
        print(f"torch {release}: {len(facts.safe_globals)} globals, {len(facts.opcodes) // 2} opcodes")


def read_sources(wheel):
    with zipfile.ZipFile(wheel) as archive:
        files = (name for name in archive.namelist() if name.startswith("torch/") and name.endswith(".py"))
        modules = {name[:-3].replace("/", ".").removesuffix(".__init__"): name for name in files}
        return {it: archive.read(name).decode() for it, name in modules.items() if not NEVER_PICKLED.match(it)}


def absent(sources, defined):
    """Only what is certainly not there: a module may make names and submodules as it runs."""
    packages = {package for module in sources for package in prefixes(module)}
    for module, names in defined.items():
        if module not in packages:
            root = [it for it in prefixes(module) if it not in packages][-1]
            parent = sources.get(root.rpartition(".")[0], "")
            if not re.search(rf"sys\.modules\[(?!__name__\])[^\]]*\] = |\.{root.rpartition('.')[2]}['\"]\] = ", parent):
                yield f"{root}."
        elif not OPEN_ENDED.search(source := sources.get(module, "")):
            yield from (f"{module}.{name}" for name in names if not re.search(rf"\b{name}\b", source))


def add_names(releases, wheels):
    sources = {series_of(Path(wheel).name.split("-")[1]): read_sources(wheel) for wheel in wheels}
    defined = {}
    for modules in sources.values():
        for module, source in modules.items():
            defined.setdefault(module, set()).update(map("".join, DEFINED.findall(source)))
    for series, facts in releases.items():
        facts.imports = dict.fromkeys(sorted(set(absent(sources[series], defined))), False)
        print(f"torch {series} lacks {len(facts.imports)} modules and names")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=["unpickler", "names"])
    parser.add_argument("sources", nargs="+")
    arguments = parser.parse_args()
    releases = {series_of(facts.release): facts for facts in releases_of("torch")}
    (add_names if arguments.part == "names" else add_unpicklers)(releases, arguments.sources)
    write_releases("torch", releases)


if __name__ == "__main__":
    main()
