"""A decoder that raises, hangs, runs out of memory or dies costs one file."""

import shutil
from pathlib import Path

import modelindex
import pytest
from modelindex.crawler import pool

PROGRAM = next((Path(__file__).parents[1] / "fixtures/executorch").glob("*.pte"))

# The workers import this on start-up. The file's name says how its decoder is to fail.
SABOTAGE = """
import os, time
from modelindex import formats

real = formats.decoder_for
faults = {
    "raises": lambda: {}["a value from the file"],
    "imports": lambda: __import__("lost"),
    "hangs": lambda: time.sleep(600),
    "grows": lambda: bytearray(1 << 34),
    "dies": os.abort,
    "prints": lambda: print("noise", flush=True),
}

def decoder_for(format):
    def decode(file, artifact):
        faults.get(file.name.removesuffix(".pte"), int)()
        artifact.bytecode_version = 1 << 70 if file.name == "overflows.pte" else None
        real(format)(file, artifact)
    return decode

formats.decoder_for = decoder_for
"""


@pytest.mark.parametrize(
    ("name", "status", "kind", "cause"),
    [
        ("raises", "refused", "internal", "a bug in modelindex's decoder (KeyError): upgrade, or report this file"),
        ("imports", "unreadable", "io", "its decoder needs the module lost, which is missing"),
        ("hangs", "refused", "timeout", "decoding it takes more than 10 seconds"),
        ("grows", "refused", "out-of-memory", "decoding it needs more memory than a worker may use"),
        ("dies", "unreadable", "io", "its decoder's process ended (Aborted)"),
        ("overflows", "damaged", "corrupt", "it holds a number or a name that no table can"),
        ("prints", "ok", None, ""),
    ],
)
def test_a_failing_decoder_costs_one_file(tmp_path, place, sql, monkeypatch, name, status, kind, cause):
    hook = place("hook/sitecustomize.py", SABOTAGE.encode())
    monkeypatch.syspath_prepend(hook.parent)
    if name == "hangs":
        monkeypatch.setattr(pool, "SECONDS_PER_FILE", 10)
    for stem in (name, *"abcdefghijklmnopqrstuvwxyz"):
        place(f"models/{stem}.pte", PROGRAM.read_bytes())
    assert modelindex.crawl(tmp_path / "models", jobs=1).ok == 26 + (status == "ok")
    ((*row, error),) = sql("SELECT format, status, error_kind, error FROM artifacts WHERE path LIKE ?", f"%/{name}.pte")
    assert row == ["executorch_pte", status, kind]
    assert (error or "").startswith(cause)

    hook.write_text("")  # as an upgrade or a quieter night would
    is_retried = status not in ("ok", "damaged")
    again = modelindex.crawl(tmp_path / "models", jobs=1)
    assert (again.files_read, again.ok) == (is_retried, 26 + (status != "damaged"))


def test_a_decoder_that_dies_in_an_archive_costs_one_member(tmp_path, place, sql, monkeypatch):
    monkeypatch.syspath_prepend(place("hook/sitecustomize.py", SABOTAGE.encode()).parent)
    for stem in ("dies", *"abcxyz"):
        place(f"models/{stem}.pte", PROGRAM.read_bytes())
    assert modelindex.crawl(shutil.make_archive(tmp_path / "a", "gztar", tmp_path / "models"), jobs=2).ok == 6
    assert sql("SELECT parse_filename(path) FROM artifacts WHERE status = 'unreadable'") == [("dies.pte",)]


def test_a_worker_imports_nothing_from_the_working_folder(tmp_path, place, cli, sql):
    place("a.pte", PROGRAM.read_bytes()), place("msgspec.py", b"raise SystemExit('imported')")
    cli("crawl", ".", cwd=tmp_path)
    assert sql("SELECT status FROM artifacts") == [("ok",)]
