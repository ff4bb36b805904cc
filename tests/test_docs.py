"""The manual is true: its reference pages are current, its examples run, and its links lead somewhere."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import modelindex
import pytest
import typer
from modelindex.cli.app import COMMANDS, app

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "tests/fixtures"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "warehouse/README.md", *sorted(ROOT.glob("docs/**/*.md"))]
REFERENCE = runpy.run_path(ROOT / "tools/write_reference.py")

# What the manual's examples call /models.
FLEET = {
    "android/classifier.ptl": "torch/lite.ptl",
    "android/detector.ptl": "torch/lite_optimized.ptl",
    "edge/wake_word.etrecord": "executorch/conv.etrecord",
    "edge/wake_word.pte": "executorch/conv.pte",
    "ocr/model.pdiparams": "paddle/cnn/model.pdiparams",
    "ocr/model.pdmodel": "paddle/cnn/model.pdmodel",
    "research/epoch_3.pth.tar": "torch/training.pth.tar",
}


def lay_out(models):
    for name, fixture in FLEET.items():
        (models / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(FIXTURES / fixture, models / name)
    (models / "research/epoch_4.pth.tar").write_bytes((models / "research/epoch_3.pth.tar").read_bytes()[:5000])


@pytest.fixture
def models(tmp_path, monkeypatch):
    lay_out(tmp_path / "models")
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    return str(tmp_path / "models")


def blocks(language, pages=PAGES):
    return [
        pytest.param(block, id=f"{page.name}-{number}")
        for page in pages
        for number, block in enumerate(re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S))
    ]


@pytest.mark.parametrize(("name", "text"), REFERENCE["pages"]().items(), ids=lambda value: value[:12])
def test_the_reference_is_current(name, text):
    assert (ROOT / "docs" / name).read_text() == text, "run `make docs`"


def test_each_help_has_an_example_and_fits_80_columns():
    for context in REFERENCE["contexts"]():
        help = context.get_help()
        assert re.search(rf"Examples?:\n.*{context.command_path}", help) or context.command_path == "modelindex runtime"
        assert max(map(len, help.splitlines())) <= 80, context.command_path


def test_the_readmes_session_prints_what_it_shows(models, cli):
    def words(text):
        return re.sub(r"took \S+ s", "took", text).split()

    for block in blocks("console", PAGES[:1]):
        for step in re.split(r"^\$ modelindex ", block.values[0].replace("/models", models), flags=re.M)[1:]:
            command, _, shown = step.partition("\n")
            assert words(cli(*shlex.split(command), exit=command.startswith("check")).stdout) == words(shown)


@pytest.mark.parametrize("code", blocks("python", [ROOT / "docs" / name for name in ("python.md", "cookbook.md")]))
def test_python_examples_run_and_print_what_they_say(models, code, capsys):
    modelindex.crawl(models)
    exec(code.replace("/models", models), {"modelindex": modelindex})
    assert capsys.readouterr().out.splitlines() == re.findall(r"^ *print\(.*\)  # (.*)$", code, re.M)


@pytest.mark.parametrize("query", blocks("sql", [page for page in PAGES if page.name != "policy.md"]))
def test_sql_examples_run(models, sql, query, request):
    modelindex.crawl(models)
    rows = sql(query.replace("/models", models))
    assert rows or "cookbook" not in request.node.name


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_option_in_a_command_line_exists(page):
    for name, rest in re.findall(rf"modelindex ({'|'.join(COMMANDS)})\b([^`\n&|;#]*)", page.read_text()):
        command = app.get_command(typer.Context(app), name)
        commands = command.commands.values() if isinstance(command, typer.core.TyperGroup) else [command]
        options = {"--help", *(option for it in commands for parameter in it.params for option in parameter.opts)}
        assert set(re.findall(r"(?<= )--?[a-z][a-z-]*", rest)) <= options, f"modelindex {name}{rest}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target


def test_the_readme_lists_every_page_and_the_api_page_every_function():
    readme, api = (ROOT / "README.md").read_text(), (ROOT / "docs/python.md").read_text()
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme] == []
    assert [name for name in modelindex.__all__ if name[0].islower() and f"`{name}" not in api] == []
