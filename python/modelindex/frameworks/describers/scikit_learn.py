"""What scikit-learn unpickles: its classes and functions, and the size of a tree's nodes."""

import importlib
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, Dict

NEVER_PICKLED = re.compile(r"\.(tests?|conftest|setup|_build_utils|__check_build|externals|\w*_checks|_test\w+)(\.|$)")


def describe() -> Dict[str, Any]:
    sklearn = importlib.import_module("sklearn")
    root = Path(sklearn.__path__[0])
    for file in sorted(root.rglob("*")):
        name = ".".join(file.relative_to(root.parent).parts).replace(".__init__", "")
        if file.suffix in (".py", ".so", ".pyd") and not NEVER_PICKLED.search(name):
            with suppress(ImportError):  # it needs an optional package
                importlib.import_module(re.sub(r"(\.[^.]*[-3][^.]*(?=\.(so|pyd)$))?\.(py|so|pyd)$", "", name))
    # By their files, since a compiled module may go by a name outside the package.
    own = {name: it for name, it in list(sys.modules.items()) if str(root) in str(getattr(it, "__file__", ""))}
    names = []
    for name, module in own.items():
        for attribute, value in vars(module).items():
            home = getattr(value, "__module__", None) if callable(value) else None
            if home == name or (home in own and (isinstance(value, type) or hasattr(module, "__path__"))):
                names.append(name + "." + attribute)
    size = importlib.import_module("sklearn.tree._tree").NODE_DTYPE.itemsize
    return {"release": sklearn.__version__, "globals": sorted(names), "versions": {"tree_node_bytes": [size, size]}}


DESCRIBE = {"scikit-learn": ("sklearn", describe)}
