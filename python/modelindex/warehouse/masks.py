"""What format version 1 stored and later versions do not show."""

VERSION_1_MASKS: dict[str, dict[str, str]] = {}
"""By table and column, the SQL that replaces a value. A stock DuckDB must be able to run it."""
