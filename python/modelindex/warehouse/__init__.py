"""Immutable Parquet parts, numbered commits, and the DuckDB views over them. `warehouse/README.md` has the format."""
