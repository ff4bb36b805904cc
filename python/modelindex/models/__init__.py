"""Which files make one model. `models` and `model_files` are views over `files` and `artifacts`, so a crawl stores
nothing for them and they hold for any past crawl.

A file of `layouts/` selects from `entries` and `weight_folders`, and gives a row for each model that it knows:

- `model`: its folder.
- `reach`: which weights are the model's. 1: those with a usual name, in the folder itself or in one for another
  format, such as `onnx/`. 2: those with a usual name, also in subfolders. 3: any below the folder. A folder inside one
  of greater reach is a part of that model.
- `name` and `fault`, if it has them.
"""

from functools import cache
from pathlib import Path

LAYOUTS = [
    "mlflow", "triton", "diffusers", "peft", "sentence-transformers", "trainer", "accelerate", "transformers",
    "distributed", "bundle", "hub", "ollama",
]  # fmt: skip
"""Of those that know a folder, the first names its layout."""


_OTHER_FORMATS = "(onnx|openvino|original|gguf|coreml)"
"""Subfolders that hold a model's weights again."""


@cache
def model_queries() -> dict[str, str]:
    layouts = "\nUNION ALL BY NAME\n".join(
        f"SELECT '{layout}' AS layout, {rank} AS rank, * FROM (\n{_read(f'layouts/{layout}')})"
        for rank, layout in enumerate(LAYOUTS)
    )
    shared = f"WITH {_read('entries')}, layouts AS (\n{layouts}\n), {_read('members')}"
    return {"models": f"{shared}, {_read('models')}", "model_files": f"{shared} SELECT model, path, part FROM members"}


def models_once() -> str:
    """Statements that work both views out together and keep their rows, for a connection that reads them often."""
    # DuckDB expects a fiftieth of the rows, and would build its hash tables from the wide side of each join.
    return f"""SET disabled_optimizers = 'build_side_probe_side, join_order';
        CREATE TABLE IF NOT EXISTS stored.grouping AS {model_queries()["models"]}
            UNION ALL BY NAME SELECT model, path, part FROM members;
        RESET disabled_optimizers;
        CREATE OR REPLACE VIEW models AS SELECT * EXCLUDE (path, part) FROM stored.grouping WHERE path IS NULL;
        CREATE OR REPLACE VIEW model_files AS SELECT model, path, part FROM stored.grouping WHERE path IS NOT NULL"""


def _read(name: str) -> str:
    return (Path(__file__).parent / f"{name}.sql").read_text(encoding="utf-8").replace("OTHER_FORMATS", _OTHER_FORMATS)
