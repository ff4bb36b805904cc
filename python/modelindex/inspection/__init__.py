"""Single files, without a warehouse: `inspect`, `diff` and the readers for scripts."""
