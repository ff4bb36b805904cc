"""What differs between two models that no warehouse holds, by the query behind the view `differences`."""

from typing import get_args

import msgspec

from modelindex.schema import DETAIL_TABLES, Artifact, Aspect, Difference
from modelindex.warehouse.definitions import STORED_TABLES, differences_query
from modelindex.warehouse.engine import literal, open_engine, stored_columns


def compare(before: Artifact, after: Artifact) -> list[Difference]:
    """The two are laid out as a warehouse would store one modified model."""
    tables: dict[str, list[dict[str, object]]] = {table: [] for table in STORED_TABLES}
    tables["changes"].append({"change": "modified", "previous_entry": 1, "entry": 2})
    for entry, model in enumerate([before, after], start=1):
        facts = msgspec.to_builtins(model) | {"entry": entry, "modified_at": None, "sha256": None}
        for table in DETAIL_TABLES:
            tables[table] += [row | {"entry": entry} for row in facts.pop(table)]
        tables["artifacts"].append(facts)

    statements = ["CREATE SCHEMA stored"]
    for table, rows in tables.items():
        typed_rows = f"from_json({_json_literal(rows)}, {_json_literal([stored_columns(table)])})"
        statements.append(f"CREATE TABLE stored.{table} AS SELECT unnest({typed_rows}, max_depth := 2)")
    names = Difference.__struct_fields__
    with open_engine() as connection:
        connection.execute(";\n".join(statements))
        found = connection.execute(f"SELECT {', '.join(names)} FROM ({differences_query()}) ORDER BY name").fetchall()
    differences = (Difference(**dict(zip(names, row, strict=True))) for row in found)
    return sorted(differences, key=lambda difference: get_args(Aspect).index(difference.aspect))


def _json_literal(value: object) -> str:
    return literal(msgspec.json.encode(value).decode())
