"""Fleets to crawl, and their rows in a form that does not depend on where they lie."""

import shutil
import zipfile
from pathlib import Path

import modelindex
from modelindex.schema import DETAIL_TABLES

FIXTURES = Path(__file__).parent / "fixtures"


def copy_fleet(folder):
    """Every family of fixtures."""
    return Path(shutil.copytree(FIXTURES, folder, ignore=shutil.ignore_patterns("*.py", "__pycache__")))


def rows_below(prefix, warehouse=None):
    """By table, with paths relative to the prefix and without the columns that say when and where a file was stored."""
    queries = {
        "artifacts": "SELECT * EXCLUDE (modified_at, file_id, compressed) FROM artifacts",
        "files": "SELECT path, size_bytes, role, substr(artifact, len($prefix) + 1), unread FROM files"
        " WHERE role IN ('artifact', 'companion', 'archive')",
        **{table: f"FROM {table}" for table in DETAIL_TABLES},
    }
    below = "SELECT * REPLACE (substr(path, len($prefix) + 1) AS path) FROM ({}) WHERE starts_with(path, $prefix)"
    with modelindex.connect(warehouse) as connection:
        return {
            table: connection.execute(f"{below.format(query)} ORDER BY ALL", {"prefix": prefix}).fetchall()
            for table, query in queries.items()
        }


def write_checkpoint(path, tensors):
    """Float32 vectors, from names and bytes, laid out as `torch.save` does it."""

    def text(value):
        return b"X" + len(value).to_bytes(4, "little") + value.encode()

    items = b""
    for key, (name, data) in enumerate(tensors.items()):
        count = b"J" + (len(data) // 4).to_bytes(4, "little")
        storage = b"(" + text("storage") + b"ctorch\nFloatStorage\n" + text(str(key)) + text("cpu") + count + b"tQ"
        layout = b"K\x00" + count + b"\x85K\x01\x85\x89ccollections\nOrderedDict\n)R"
        items += text(name) + b"ctorch._utils\n_rebuild_tensor_v2\n(" + storage + layout + b"tR"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model/data.pkl", b"\x80\x02}(" + items + b"u.")
        for key, data in enumerate(tensors.values()):
            archive.writestr(f"model/data/{key}", data)
        archive.writestr("model/version", "3\n")
    return path
