"""Reading what users write: policies, baselines, rules and runtime files."""

import os
import re
from collections.abc import Iterable
from difflib import get_close_matches
from io import BytesIO, TextIOWrapper
from pathlib import Path

from modelindex.errors import UsageError
from modelindex.paths import PathLike
from modelindex.storage.urls import Url


def find_policy(config: PathLike | None) -> Path | None:
    """That file, or `$MODELINDEX_CONFIG`, or the nearest one at or above the working folder."""
    if named := config or os.environ.get("MODELINDEX_CONFIG"):
        return Path(os.path.abspath(Path(named).expanduser()))  # noqa: PTH100 (links stay)
    for folder in (Path.cwd(), *Path.cwd().parents):
        own, shared = folder / "modelindex.toml", folder / "pyproject.toml"
        if os.path.lexists(own):
            return own
        if os.access(shared, os.R_OK) and re.search(rb"(?m)^\s*\[*\s*tool\.modelindex\b", shared.read_bytes()):
            return shared
        if os.path.lexists(folder / ".git"):
            break
    return None


def read_text(path: Path | Url, what: str, most_mib: int = 32) -> str:
    try:
        if (path.size() or 0 if isinstance(path, Url) else path.stat().st_size) > most_mib << 20:
            raise UsageError(f"{path} is over {most_mib} MiB, too large for a {what}")
        return TextIOWrapper(BytesIO(path.read_bytes()), "utf-8-sig").read()
    except OSError as error:
        raise UsageError(f"cannot read the {what} {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"the {what} {path} is not UTF-8 text: save it as UTF-8") from None


def no_such(what: str, name: str, known: Iterable[str]) -> str:
    names = list(known)
    close = get_close_matches(name.lower(), names, n=1)
    return f"there is no {what} `{name}`; " + (f"did you mean `{close[0]}`?" if close else f"use {', '.join(names)}")
