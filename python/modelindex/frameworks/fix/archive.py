"""Edits to a TorchScript or lite model's zip that torch has no call for."""

import hashlib
import pickletools
import re
import shutil
import struct
from collections.abc import Collection, Mapping
from itertools import pairwise
from pathlib import Path
from zipfile import ZIP_STORED, ZipFile, ZipInfo

_ALIGNMENT = 64
_LARGE_BYTES = 4096


def drop_debug_files(path: Path) -> None:
    with ZipFile(path) as archive:
        dropped = {name for name in archive.namelist() if re.fullmatch(r"[^/]*/code/.*\.debug_pkl", name)}
    _rewrite(path, dropped, {})


def merge_duplicates(path: Path) -> int:
    """Store equal storages once, and give the bytes saved.

    torch's loaders read a member anew for each reference to it, so the tensors stay independent of each other.
    """
    with ZipFile(path) as archive:
        names = archive.namelist()
        top = names[0].partition("/")[0]
        # Up to bytecode 4, the bytecode's constants have a folder of their own.
        own_folder = any(name.startswith(f"{top}/bytecode/") for name in names)
        folders = {"data": "data", "constants": "constants", "bytecode": "bytecode" if own_folder else "constants"}
        # Small parameters, such as fresh norms, are alike without being copies.
        copies = {
            folder: _copies(archive, f"{top}/{folder}/", _LARGE_BYTES if folder == "data" else 1)
            for folder in set(folders.values())
        }
        pickles = {
            name: _with_keys(archive.read(name), copies[folder])
            for stem, folder in folders.items()
            if (name := f"{top}/{stem}.pkl") in names and copies[folder]
        }
        dropped = {f"{top}/{folder}/{key}" for folder, keys in copies.items() for key in keys}
        saved = sum(archive.getinfo(name).compress_size for name in dropped)
    if dropped:
        _rewrite(path, dropped, pickles)
    return saved


def _copies(archive: ZipFile, folder: str, least_bytes: int) -> dict[str, str]:
    """The keys of the storages that equal an earlier one, each with that one's key."""
    firsts: dict[bytes, str] = {}
    copies = {}
    for member in archive.infolist():
        if member.filename.startswith(folder) and member.file_size >= least_bytes:
            key = member.filename.removeprefix(folder)
            first = firsts.setdefault(hashlib.sha256(archive.read(member)).digest(), key)
            if first != key:
                copies[key] = first
    return copies


def _with_keys(pickle: bytes, keys: Mapping[str, str]) -> bytes:
    """A storage is the persistent id ("storage", type, key, device, size).

    The memo shares a key such as "0" with a submodule's name, so each later use of a replaced string is spelled out.
    """
    operations = list(pickletools.genops(pickle))
    starts = [start for _, _, start in operations]
    pieces = [pickle[start:end] for start, end in pairwise([*starts, None])]
    strings: list[tuple[int, str | None]] = []  # for each operation but the puts: its place, and what it pushes
    memo: dict[object, tuple[int, str | None]] = {}
    replaced = set()
    for place, (operation, argument, _) in enumerate(operations):
        if operation.name.endswith("PUT"):
            memo[argument] = strings[-1]
        elif operation.name.endswith("GET"):
            origin, text = memo[argument]
            strings.append((place, text))
            if text is not None and origin in replaced:
                pieces[place] = _string(text)
        else:
            if operation.name == "BINPERSID" and (key := strings[-4][1] or "") in keys:
                pieces[strings[-4][0]] = _string(keys[key])
                replaced.add(strings[-4][0])
            strings.append((place, argument if operation.name == "BINUNICODE" else None))
    return b"".join(pieces)


def _string(text: str) -> bytes:
    encoded = text.encode()
    return b"X" + struct.pack("<I", len(encoded)) + encoded


def _rewrite(path: Path, dropped: Collection[str], changed: Mapping[str, bytes]) -> None:
    target = path.with_name(path.name + ".new")
    with ZipFile(path) as old, target.open("wb") as file, ZipFile(file, "w") as new:
        for member in old.infolist():
            if member.filename in dropped:
                continue
            copy = ZipInfo(member.filename)
            copy.compress_type, copy.file_size = member.compress_type, member.file_size
            if copy.compress_type == ZIP_STORED:  # aligned as torch does it, for loaders that map the file
                copy.CRC, copy.extra = 0, b"FB\0\0"
                padding = -(file.tell() + len(copy.FileHeader())) % _ALIGNMENT
                copy.extra = b"FB" + struct.pack("<H", padding) + bytes(padding)
            with old.open(member) as reader, new.open(copy, "w") as writer:
                if member.filename in changed:
                    writer.write(changed[member.filename])
                else:
                    shutil.copyfileobj(reader, writer)
    target.replace(path)
