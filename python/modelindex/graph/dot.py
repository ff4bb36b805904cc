"""A flow in Graphviz's DOT language."""

import html
from collections import defaultdict
from collections.abc import Iterator
from itertools import cycle

from modelindex._native import mask_secrets
from modelindex.formats.graph import Value
from modelindex.graph.flow import Flow, Group, Vertex, type_of
from modelindex.text import printable

_INK, _FAINT, _LINE, _MARK = "#1f2933", "#5f6b7a", "#8793a1", "#d9480f"
_FILLS = {"operator": "#ffffff", "module": "#ffffff", "input": "#d8ecff", "output": "#ffe9c7", "summary": "#eef0f3"}
_DELEGATE_SHADES = ("#d3f0d6", "#e5dbfa", "#fbdde6", "#cdf0f0", "#f3f0c4")
_PLAIN_BOX = f'style="rounded,dashed" color="{_LINE}"'
_LONGEST_TEXT = 64
_MOST_ROWS = 24
_MOST_NODES_FOR_FINE_LAYOUT = 500


def to_dot(flow: Flow, title: str) -> str:
    return "\n".join(_Writer(flow).lines(title)) + "\n"


class _Writer:
    def __init__(self, flow: Flow) -> None:
        self.flow = flow
        self.ids: dict[Vertex | Group, str] = {node: f"n{place}" for place, node in enumerate(flow.nodes)}
        self.contents: dict[Group | None, list[Vertex | Group]] = defaultdict(list)
        for node in flow.nodes:
            for group in node.groups:
                if group not in self.ids:
                    self.ids[group] = f"cluster_{len(self.ids)}"
                    self.contents[group.parent].append(group)
            self.contents[node.group].append(node)
        delegates = dict.fromkeys(node.delegate for node in flow.nodes if node.delegate)
        self.shades = dict(zip(delegates, cycle(_DELEGATE_SHADES)))

    def lines(self, title: str) -> Iterator[str]:
        font = f'fontname="Helvetica,Arial,sans-serif" fontcolor="{_INK}"'
        direction = "rankdir=LR nodesep=0.12 ranksep=0.5" if self.flow.is_tree else "nodesep=0.25 ranksep=0.3"
        yield "digraph model {"
        yield f"  graph [label=<<b>{_text(title)}</b>> labelloc=t fontsize=13 {font} {direction} pad=0.2 compound=true]"
        if len(self.flow.nodes) > _MOST_NODES_FOR_FINE_LAYOUT:
            yield "  graph [nslimit=1 mclimit=0.2 splines=line]"
        yield f'  node [shape=box style="rounded,filled" color="{_LINE}" margin="0.1,0.04" height=0 fontsize=9 {font}]'
        yield f'  edge [color="{_LINE}" arrowsize=0.6]'
        yield from self._group(None, "  ")
        for node in self.flow.nodes:
            for source in dict.fromkeys(node.sources):
                yield f"  {self.ids[source]} -> {self.ids[node]}{self._edge_style(source, node)}"
        yield "}"

    def _group(self, group: Group | None, indent: str) -> Iterator[str]:
        for item in self.contents[group]:
            if isinstance(item, Vertex):
                yield f"{indent}{self.ids[item]} [{_node_style(item)} label=<{_label(item)}>]"
                continue
            shade = item.delegate and self.shades[item.delegate]
            style = f'style="rounded,filled" fillcolor="{shade}" color="{shade}"' if shade else _PLAIN_BOX
            yield f"{indent}subgraph {self.ids[item]} {{"
            yield f"{indent}  graph [label=<<b>{_text(item.label)}</b>> labeljust=l fontsize=10 {style}]"
            yield from self._group(item, indent + "  ")
            yield f"{indent}}}"

    def _edge_style(self, source: Vertex, node: Vertex) -> str:
        body = next((group for group in node.groups if group.caller is source), None)
        return f" [style=dashed minlen=2 lhead={self.ids[body]}]" if body else ""


def _node_style(node: Vertex) -> str:
    dashed = ' style="rounded,filled,dashed"' if node.kind == "summary" else ""
    marked = f' color="{_MARK}" penwidth=2.5' if node.marked else ""
    return f'fillcolor="{_FILLS[node.kind]}"{dashed}{marked}'


def _label(node: Vertex) -> str:
    rows = [_wide_row(f'<font point-size="11"><b>{_text(node.title)}</b></font>')]
    for lines in (
        [_wide_row(_faint(note)) for note in (node.module, *node.notes) if note],
        [_value_row(weight, faint=node.kind != "module") for weight in node.weights],
        [_value_row(result, faint=False) for result in node.results],
    ):
        rows += lines[:_MOST_ROWS]
        if len(lines) > _MOST_ROWS:
            rows.append(_wide_row(_faint(f"… {len(lines) - _MOST_ROWS:,} more")))
    return f'<table border="0" cellspacing="0" cellpadding="1">{"".join(rows)}</table>'


def _wide_row(markup: str) -> str:
    return f'<tr><td colspan="3" align="left">{markup}</td></tr>'


def _value_row(value: Value, faint: bool) -> str:
    name, type_ = map(_faint if faint else _text, (value.label, type_of(value)))
    return f'<tr><td align="left">{name}</td><td width="6"></td><td align="right">{type_}</td></tr>'


def _faint(text: str) -> str:
    return f'<font color="{_FAINT}">{_text(text)}</font>'


def _text(text: str) -> str:
    """Graphviz reads markup in a label, expands `\\N` and its like, and rejects empty or unprintable text."""
    text = mask_secrets(printable(text))
    if len(text) > _LONGEST_TEXT:
        text = f"{text[: _LONGEST_TEXT // 2 - 1]}…{text[-_LONGEST_TEXT // 2 :]}"
    return html.escape(text).replace("\\", "\\\\") or " "
