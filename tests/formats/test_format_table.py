"""The format table, and the words that faults are recorded under."""

import re
from pathlib import Path
from typing import get_args

import modelindex
import pytest
from modelindex import formats
from modelindex.checks.runtimes.families import FAMILIES
from modelindex.errors import ErrorKind

POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 12345\n"
SUFFIXES = [suffix for row in formats.FORMATS.values() for suffix, _ in row.suffixes]


def test_every_decoder_and_loader_in_the_table_exists():
    for row in formats.FORMATS.values():
        assert not row.decoder or callable(formats.decoder_for(row.name))
        assert set(row.loaders) <= FAMILIES.keys()


def test_an_lfs_pointer_is_seen_under_every_model_and_archive_suffix(tmp_path, sql):
    suffixes = [*SUFFIXES, ".ONNX", ".pkl.gz", ".zip", ".tar", ".tar.gz", ".tgz", ".nemo", ".7z"]
    names = sorted(f"a{suffix}" if suffix.startswith(".") else suffix for suffix in suffixes)
    for name in [*names, "photo.jpg", "._a.onnx"]:
        (tmp_path / name).write_bytes(POINTER)
    modelindex.crawl(tmp_path)
    found = sql("SELECT parse_filename(path), status, error_kind FROM artifacts ORDER BY 1")
    assert found == [(name, "damaged", "lfs-pointer") for name in names]


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("a.bpte", b"some text", "corrupt"),
        ("a.pt", b"", "placeholder"),
        ("a.pt", b"<!DOCTYPE html>", "placeholder"),
        ("a.pkl", b"\x80\x04]q\x00(K\x01", "truncated"),
        ("a.pt", b"some text", None),
        ("a.bin", b"", None),
        ("a.pdiparams", b"", None),
    ],
)
def test_a_name_is_trusted_as_far_as_the_table_says(tmp_path, sql, name, content, kind):
    (tmp_path / name).write_bytes(content)
    modelindex.crawl(tmp_path)
    assert sql("SELECT error_kind FROM artifacts") == ([(kind,)] if kind else [])


def test_python_and_the_scanner_know_the_same_error_kinds():
    rust = (Path(__file__).parents[2] / "rust/scanner/src/error.rs").read_text()
    assert sorted(re.findall(r'\w+ = \w+ "([\w-]+)",', rust)) == sorted(get_args(ErrorKind))
