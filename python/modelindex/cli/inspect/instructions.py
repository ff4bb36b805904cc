"""An ETRecord's runtime instructions, with the operators and source lines behind each."""

from collections import Counter
from typing import IO

from modelindex.formats.graph import Graph, Instruction
from modelindex.text import columns, more, printable, shortened, width_of

_SHOWN = 8
_SOURCES_SHOWN = 3


def write_instructions(graphs: list[Graph], stream: IO[str], everything: bool = False) -> None:
    steps = [step for graph in graphs for step in graph.body.instructions]
    if not steps:
        return
    shown = steps if everything else steps[:_SHOWN]
    table = [["", "instruction", "runs in", "operators", "source"]]
    for step in shown:
        counts, sources = Counter(step.operators), shortened(_sources(step), None if everything else _SOURCES_SHOWN)
        operators = ", ".join(name if count == 1 else f"{name} x{count}" for name, count in counts.items())
        if any(len(node.instructions) > 1 for node in step.nodes):
            operators = f"some of {operators}"
        cells = [f"{step.method}:{step.index}", step.delegate or "kernel", operators or step.kernel or "?"]
        for source in sources or [""]:
            table.append(["", *map(printable, [*cells, source])])
            cells = [""] * len(cells)
    print(file=stream)
    stream.writelines(f"{line}\n" for line in columns(table, width=width_of(stream)))
    if len(shown) < len(steps):
        print(f"  {more(len(steps) - len(shown))} (--all lists them)", file=stream)


def _sources(step: Instruction) -> list[str]:
    return [f"{frame.file}:{frame.line}  {frame.code}".rstrip() for frame in step.sources]
