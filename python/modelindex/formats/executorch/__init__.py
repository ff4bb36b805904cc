"""ExecuTorch: programs (`program`, `data`, `xnnpack`, with their rows in `pte`), and ETRecords (`archive`, `link`,
with their rows in `etrecord` and their typed values in `record`)."""
