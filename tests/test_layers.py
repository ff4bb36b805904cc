"""Imports run one way."""

import ast
from pathlib import Path

PACKAGE = Path(__file__).parent.parent / "python/modelindex"
LAYERS = [
    "storage", "formats", "models", "warehouse", "inspection", "outputs", "crawler", "lookup", "checks", "graph",
    "frameworks", "reports", "cli", "__main__",
]  # fmt: skip


def layer(name):
    """The modules at the top of the package lie below all of its subpackages."""
    return LAYERS.index(name) if name in LAYERS else -1


def imported(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_no_module_imports_from_a_layer_above_its_own():
    upward = [
        f"{path.relative_to(PACKAGE)} imports {name}"
        for path in PACKAGE.rglob("*.py")
        if path != PACKAGE / "__init__.py"
        for name in imported(path)
        if name.startswith("modelindex.")
        and layer(name.split(".")[1]) > layer(path.relative_to(PACKAGE).parts[0].removesuffix(".py"))
    ]
    assert upward == []
