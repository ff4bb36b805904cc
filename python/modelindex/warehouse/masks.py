"""Masking, in SQL that a stock DuckDB runs, the tokens and passwords that format version 1 stored."""

from modelindex import _native
from modelindex.warehouse.engine import literal

_NAMES, _TEXTS, (_SECRET, _HARMLESS) = _native.secret_patterns()


def _mask(rules: tuple[str, list[tuple[str, str]]], column: str, *, often: bool = False) -> str:
    """DuckDB compiles a constant pattern whenever it binds a view, and any other for each row that reaches it."""
    hint, replacements = rules
    sql = f'"{column}"'
    for pattern, replacement in replacements:
        groups = replacement.replace("${", "\\").replace("}", "")
        variable = "" if often else f' || left("{column}", 0)'
        sql = f"regexp_replace({sql}, {literal(pattern)}{variable}, {literal(groups)}, 'g')"
    return f'if(regexp_matches("{column}", {literal(hint)}), {sql}, "{column}")'


def _masks(rules: tuple[str, list[tuple[str, str]]], *columns: str) -> dict[str, str]:
    return {column: _mask(rules, column) for column in columns}


_ENTRY = "'.' || key || chr(10) || value"
_IS_SECRET = f"regexp_matches({_ENTRY}, {literal(_SECRET)}) AND NOT regexp_matches({_ENTRY}, {literal(_HARMLESS)})"

VERSION_1_MASKS: dict[str, dict[str, str]] = {
    "artifacts": _masks(_TEXTS, "error", "producer_version"),
    "files": _masks(_TEXTS, "note"),
    "metadata": _masks(_NAMES, "key") | {"value": f"if({_IS_SECRET}, '***', {_mask(_TEXTS, 'value', often=True)})"},
    "verifications": {"message": _mask(_TEXTS, "message", often=True)},
    **{table: _masks(_NAMES, "name") for table in ("members", "imports", "tensors", "graphs", "operators", "ports")},
}
"""By table and column, the SQL that replaces a value."""
