"""Rows as a table, JSON, JSON Lines or CSV."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from decimal import Decimal
from itertools import chain, islice
from typing import IO, Any

import msgspec

from modelindex.text import columns, fits, printable, size, styled, width_of

Row = Sequence[object]

_JSON = msgspec.json.Encoder(decimal_format="number", enc_hook=str)
_FORMULA_STARTS = ("=", "+", "-", "@")
_ROWS_ALIGNED_AT_ONCE = 50_000


def write_rows(names: Sequence[str], rows: Iterable[Row], format: str, stream: IO[str]) -> None:
    writers = {"table": _write_table, "json": _write_json, "jsonl": _write_json_lines, "csv": _write_csv}
    writers[format](names, iter(rows), stream)


def to_json(value: object, indent: int = 0) -> str:
    """Strict JSON: NaN and infinity are null."""
    encoded = _JSON.encode(value)
    return (msgspec.json.format(encoded, indent=indent) if indent else encoded).decode()


def _write_table(names: Sequence[str], rows: Iterator[Row], stream: IO[str]) -> None:
    page = list(islice(rows, _ROWS_ALIGNED_AT_ONCE))
    right = [any(_is_number(row[column]) for row in page[:100]) for column in range(len(names))]
    cells = [[printable(name) for name in names], *_cells(names, page)]
    if (width := width_of(stream)) and not fits(cells, width):
        _write_records(cells[0], chain(page, rows), stream)
        return
    lines = columns(cells, right, width)
    print(styled(next(lines), "bold", stream), file=stream)
    stream.writelines(f"{line}\n" for line in lines)
    while page := list(islice(rows, _ROWS_ALIGNED_AT_ONCE)):
        stream.writelines(f"{line}\n" for line in columns(_cells(names, page), right, width_of(stream)))


def _write_records(names: Sequence[str], rows: Iterator[Row], stream: IO[str]) -> None:
    """A line for each value, where the terminal is too narrow for a column each."""
    for number, row in enumerate(rows):
        pairs = list(zip(names, _cells(names, [row])[0], strict=True))
        stream.write("\n" if number else "")
        stream.writelines(f"{line}\n" for line in columns(pairs, width=width_of(stream)))


def _write_json(names: Sequence[str], rows: Iterator[Row], stream: IO[str]) -> None:
    separator = "[\n"
    for line in _objects(names, rows):
        stream.write(separator + line)
        separator = ",\n"
    stream.write("[]\n" if separator == "[\n" else "\n]\n")


def _write_json_lines(names: Sequence[str], rows: Iterator[Row], stream: IO[str]) -> None:
    stream.writelines(f"{line}\n" for line in _objects(names, rows))


def _write_csv(names: Sequence[str], rows: Iterator[Row], stream: IO[str]) -> None:
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(map(_csv_cell, names))
    writer.writerows([_csv_cell(value) for value in row] for row in rows)


def _objects(names: Sequence[str], rows: Iterator[Row]) -> Iterator[str]:
    keys = _distinct(names)
    return (_JSON.encode(dict(zip(keys, row, strict=True))).decode() for row in rows)


def _distinct(names: Sequence[str]) -> list[str]:
    """A join may give two columns one name, and an object would keep only the last."""
    taken: list[str] = []
    for name in names:
        candidates = (f"{name}_{number}" if number else name for number in range(len(names) + 1))
        taken.append(next(key for key in candidates if key not in taken and (key == name or key not in names)))
    return taken


def _is_number(value: object) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)


def _cells(names: Sequence[str], rows: Sequence[Row]) -> list[Sequence[str]]:
    return list(zip(*map(_column, names, zip(*rows, strict=True)), strict=True))


def _column(name: str, values: Sequence[Any]) -> Iterable[str]:
    """One that is named like `size_bytes` reads as KiB, MiB or GiB."""
    if name.endswith(("_bytes", "bytes_to_save")):
        return [size(value) if type(value) is int else _cell(value) for value in values]
    kinds = set(map(type, values))
    return map(printable if kinds == {str} else str if kinds == {int} else _cell, values)


def _cell(value: object) -> str:
    match value:
        case str():
            return printable(value)
        case None:
            return "NULL"
        case bool():
            return str(value).lower()
        case datetime():
            return value.isoformat(" ", "seconds")[:19]
        case list() | tuple():
            return f"[{', '.join(map(_cell, value))}]"
        case dict():
            return "{" + ", ".join(f"{_cell(key)}: {_cell(item)}" for key, item in value.items()) + "}"
    return printable(str(value))


def _csv_cell(value: object) -> object:
    match value:
        case str():
            # A spreadsheet would run it. The apostrophe is how spreadsheets themselves mark text.
            return f"'{printable(value)}" if value.lstrip().startswith(_FORMULA_STARTS) else printable(value)
        case bool():
            return str(value).lower()
        case datetime():
            return value.isoformat()
        case list() | tuple() | dict() | msgspec.Struct():
            return printable(to_json(value))
    return value
