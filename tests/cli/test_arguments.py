"""Parsing, help and completion."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from checking import FIXTURES

MODEL = FIXTURES / "torch/lite.ptl"
MAIN = "from modelindex.cli import main; main()"


def run(prelude, *args):
    done = subprocess.run([sys.executable, "-P", "-c", f"{prelude}\n{MAIN}", *args], capture_output=True, text=True)
    return done.returncode, done.stdout, done.stderr


@pytest.mark.parametrize(
    "words", [["inspect", MODEL, "--all", "--format", "json", "-o", "-"], ["crawl", MODEL, "-j", "1"]]
)
def test_a_command_imports_neither_pydantic_nor_another_command(words):
    code, _, loaded = run("import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))", *words)
    assert code == 0 and f"modelindex.cli.{words[0]}" in loaded.split()
    assert {"pydantic", "rich", "modelindex.cli.check", "modelindex.checks.rules"}.isdisjoint(loaded.split())


@pytest.mark.parametrize(
    ("words", "code"),
    [
        (["inspect", "caf\udce9.pt", "--format", "csv", "-o", "caf\udce9.csv"], 0),
        (["inspect", "caf\udce9.pt", "--format", "xml"], 2),
        (["inspect"], 2),
        (["graph", MODEL, "--max-nodes", "20", "--format", "dot"], 0),
        (["graph", MODEL, "--max-nodes", "two"], 2),
        (["show-pickle", MODEL, "--depth", "0"], 2),
        (["check", MODEL, "--fail-on", "NEVER", "--rule", "unoptimized", "--rule", "damaged"], 0),
    ],
)
def test_the_shortcut_around_pydantic_changes_no_result(words, code, place, in_tmp_path):
    place("caf\udce9.pt")
    without = "import modelindex.cli.app as it; it.convert_without_pydantic = lambda: None"
    result = run("", *words)
    assert result == run(without, *words) and result[0] == code


@pytest.mark.parametrize("words", [[], ["runtime"]])
def test_a_group_without_a_command_shows_its_help(cli, words):
    assert cli(*words, exit=2).stderr.startswith("Usage: modelindex")


def test_version_and_short_help(cli):
    assert cli("--version").stdout.startswith("modelindex 0.")
    assert "--operators" in cli("runtime", "show", "-h").stdout


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("ins", "inspect"), ("runtime wh", "which"), ("probe --bat", "--batch-size"), ("check --format sa", "sarif")],
)
def test_the_documented_line_sets_up_completion(typed, offered):
    script = f"""eval "$(_MODELINDEX_COMPLETE=bash_source modelindex)"
    COMP_WORDS=(modelindex {typed}) COMP_CWORD={len(typed.split())}
    _modelindex_completion modelindex && echo "${{COMPREPLY[@]}}"
    """
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    assert subprocess.check_output(["bash", "-c", script], env=os.environ | {"PATH": path}, text=True) == f"{offered}\n"


@pytest.mark.parametrize("shell", ["zsh", "fish"])
def test_other_shells_get_a_script(cli, shell):
    assert f"complete_{shell}" in cli(env=os.environ | {"_MODELINDEX_COMPLETE": f"{shell}_source"}).stdout
