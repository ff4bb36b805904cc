"""The scanner's modules import one way."""

import re
from pathlib import Path

SOURCE = Path(__file__).parent.parent / "rust/scanner/src"
LAYERS = [
    "error", "limits", "text", "memory", "hub", "rows", "secrets", "formats", "io", "pickle", "torch", "detect", "scan",
    "settings", "reader", "streams", "crawl",
]  # fmt: skip


def paths_in(text):
    """The first name of each path that starts with `crate::`."""
    code = re.sub(r"//.*", "", text)
    for group, name in re.findall(r"\bcrate::(?:\{([^;]*)\};|(\w+))", code):
        yield from (part.split("::")[0].strip() for part in re.sub(r"\{[^}]*\}", "", group or name).split(","))


def test_no_module_imports_from_a_layer_above_its_own():
    exports = re.findall(r"^pub use (\w+)::(.*);", (SOURCE / "lib.rs").read_text(), re.MULTILINE)
    homes = {name: module for module, names in exports for name in re.findall(r"(\w+)\b(?!::)", names)}
    upward = {
        f"{path.relative_to(SOURCE)} imports {name}"
        for path in SOURCE.rglob("*.rs")
        if path.name != "lib.rs"
        for name in filter(None, paths_in(path.read_text()))
        if LAYERS.index(homes.get(name, name)) > LAYERS.index(path.relative_to(SOURCE).parts[0].removesuffix(".rs"))
    }
    assert upward == set()
