"""Write the pages of the manual that follow from the code: commands, tables and rules."""

import ast
import re
import typing
from collections.abc import Iterator
from inspect import cleandoc, getsource
from itertools import pairwise
from pathlib import Path

import typer
from modelindex.checks.rules import builtin_rules
from modelindex.cli.app import app
from modelindex.schema import TABLES
from modelindex.warehouse.engine import columns
from modelindex.warehouse.queries import saved_queries
from typer.core import TyperGroup

DOCS = Path(__file__).resolve().parent.parent / "docs"

COMMANDS_INTRO = """\
# Commands

Options follow the command. Results go to stdout, and progress and notes to stderr. `NO_COLOR` turns colour off.

| Exit | Meaning |
|---|---|
| 0 | Done. A crawl that met damaged files is done: they are rows |
| 1 | `check` has findings, or `inspect`, `diff`, `probe --against` or `verify` found damage, a difference or refusal; \
or an error remains in the copy that `fix` wrote |
| 2 | It could not run, ran out of memory or failed unexpectedly. One message names the cause |

`-o` overwrites an earlier report or picture, and only once the new one is whole. It refuses to overwrite an input, a
model or its companions, other binary data, a policy, rule, baseline or runtime file, or a file of a warehouse.
`runtime dump` may replace an earlier dump.

In CSV, text that a spreadsheet would take for a formula starts with an apostrophe. In CSV and tables, control
characters are spelled out. JSON keeps all text as it is, and has null for NaN and infinity."""

TABLES_INTRO = """\
# Tables

The tables are views of the newest crawl, and join on `path`. An unknown value is NULL, never 0 or false. Times are UTC.
In a name, a byte that is not UTF-8 is written `\\xNN`, and every command takes it back in that form. The pages under
[formats/](formats/) say what each format puts in each table, and [the cookbook](cookbook.md) has examples."""

RULES_INTRO = """\
# Rules

`check` runs these over the tables. `check --explain RULE` shows a rule's section, and a [policy](policy.md) changes its
severity, waives it or adds rules of your own."""


def pages() -> dict[str, str]:
    parts = {"commands.md": commands(), "tables.md": tables(), "rules.md": rules()}
    return {name: "<!-- Written by `make docs`. -->\n" + "\n\n".join(blocks) + "\n" for name, blocks in parts.items()}


def commands() -> Iterator[str]:
    yield COMMANDS_INTRO
    for context in contexts():
        yield f"## {context.command_path}\n\n```\n{context.get_help()}\n```"


def contexts(
    command: typing.Any = app, name: str = "modelindex", parent: typer.Context | None = None
) -> Iterator[typer.Context]:
    yield (context := typer.Context(command, parent, name, terminal_width=78))
    if isinstance(command, TyperGroup):
        for each in command.list_commands(context):
            yield from contexts(command.get_command(context, each), each, context)


def tables() -> Iterator[str]:
    yield TABLES_INTRO
    for name, row in TABLES.items():
        meanings = meanings_of(row)
        yield f"## {name}\n\n{cleandoc(row.__doc__ or '')}"
        yield table(
            ["Column", "Type", ""], [[f"`{c}`", kind, meanings.get(c, "")] for c, kind in columns(name).items()]
        )
    yield "## Saved queries\n\nRun one as `modelindex query NAME --param K=V`. Each is a file in [queries](../queries)."
    rows = []
    for query in saved_queries().values():
        parameters = (
            f"`{name}={'...' if it.default is None else it.default}`: " + it.meaning.replace("*", r"\*")
            for name, it in query.parameters.items()
        )
        rows.append([f"`{query.name}`", query.summary, "; ".join(parameters)])
    yield table(["Name", "Answers", "Parameters"], rows)


def meanings_of(row: type) -> dict[str, str]:
    """The values that a field may have, and the string that follows it in the schema."""
    hints = [
        (name, each) for name, hint in typing.get_type_hints(row).items() for each in (hint, *typing.get_args(hint))
    ]
    choices = {name: typing.get_args(hint) for name, hint in hints if typing.get_origin(hint) is typing.Literal}
    meanings = {name: ", ".join(f"`{value}`" for value in values) + "." for name, values in choices.items()}
    for pair in pairwise(typing.cast(ast.ClassDef, ast.parse(getsource(row)).body[0]).body):
        match pair:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                meanings[name] = " ".join(f"{meanings.get(name, '')} {text}".split())
    return meanings


def rules() -> Iterator[str]:
    known = builtin_rules().values()
    yield RULES_INTRO
    yield table(
        ["Rule", "Severity", "Finds"], [[f"[`{it.name}`](#{it.name})", it.severity, it.summary] for it in known]
    )
    for rule in known:
        yield f"## {rule.name}\n\n" + re.sub(r"^## (.*)\n", r"### \1\n\n", rule.manual, flags=re.MULTILINE)


def table(headings: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [headings, ["---"] * len(headings), *rows])


if __name__ == "__main__":
    for name, text in pages().items():
        (DOCS / name).write_text(text, encoding="utf-8")
