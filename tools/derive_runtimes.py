"""Add real releases to the facts that modelindex ships.

    python tools/derive_runtimes.py FRAMEWORK PYTHON...

Each PYTHON has one release of the framework installed, and no other library that registers operators with it.
A release replaces the one of its series; the other series are kept.
"""

import argparse
from pathlib import Path

import msgspec
from modelindex.checks.runtimes import releases
from modelindex.checks.runtimes.facts import FRAMEWORKS, series_of
from modelindex.frameworks.dump import describe

DATA = Path(releases.__file__).with_name("data")
NEED_A_VENDORS_SDK = {"QnnBackend"}
"""A wheel registers these, but as installed it loads no model that uses them."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("framework", choices=sorted(set(FRAMEWORKS.values())))
    parser.add_argument("pythons", nargs="+")
    arguments = parser.parse_args()
    kept = releases.releases_of(arguments.framework) if (DATA / f"{arguments.framework}.json").exists() else []
    by_series = {series_of(facts.release): facts for facts in kept}
    for python in arguments.pythons:
        facts = describe(python, arguments.framework)
        if facts is None:
            parser.error(f"{python} has no {arguments.framework}")
        facts.release = facts.release.partition("+")[0].partition(".post")[0]
        facts.backends = facts.backends and [name for name in facts.backends if name not in NEED_A_VENDORS_SDK]
        facts.devices = None  # those are the host's
        by_series[series_of(facts.release)] = facts
        print(f"{arguments.framework} {facts.release}: {len(facts.operators or ())} operators")
    write_releases(arguments.framework, by_series)


def write_releases(framework, by_series):
    path = DATA / f"{framework}.json"
    ordered = [by_series[series] for series in sorted(by_series, key=lambda name: [*map(int, name.split("."))])]
    path.write_bytes(msgspec.json.format(msgspec.json.encode(releases.pack(ordered)), indent=1) + b"\n")


if __name__ == "__main__":
    main()
