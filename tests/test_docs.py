"""The manual is true: its reference pages are current, its examples run, and its links lead somewhere."""

import os
import re
import runpy
import shlex
from pathlib import Path

import modelindex
import pytest
import typer
from modelindex.checks.rules import builtin_rules
from modelindex.cli.app import COMMANDS, app

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "warehouse/README.md", *sorted(ROOT.glob("docs/**/*.md"))]
REFERENCE = runpy.run_path(ROOT / "tools/write_reference.py")

TASKS = [ROOT / f"docs/{name}.md" for name in ("nightly", "gate", "upgrading", "cookbook", "storage", "waste")]
# What the manual's examples call /models.
lay_out = runpy.run_path(ROOT / "tools/demo_fleet.py")["lay_out"]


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


def steps(page, models):
    """Each command of a page's sessions, with what it shows. A policy on the page holds for the commands after it."""
    for language, block in re.findall(r"^```(console|toml)\n(.*?)^```", page.read_text(), re.M | re.S):
        text = block.replace("/models", models)
        if language == "toml":
            Path("modelindex.toml").write_text(text)
        for command, shown in re.findall(r"^\$ modelindex (.*)\n((?:[^$\n].*\n|\n)*)", text, re.M):
            yield shlex.split(command), shown


def assert_prints(cli, command, shown):
    """`...` stands for any text. A check fails unless it is shown to pass."""

    def words(text):
        return " ".join(re.sub(r"took \S+ s", "took", text).split())

    fails = command[0] == "check" and "Passed" not in shown and "--write-baseline" not in command
    printed = words(cli(*command, exit=int(fails)).stdout)
    assert re.fullmatch(".*".join(re.escape(words(part)) for part in shown.split("...")), printed), printed


@pytest.mark.parametrize("page", [PAGES[0], *TASKS], ids=lambda page: page.name)
def test_sessions_print_what_they_show(page, models, cli):
    assert "```console\n$ modelindex" in page.read_text()
    for command, shown in steps(page, models):
        if command[0] not in ("fix", "verify"):
            assert_prints(cli, command, shown)


@pytest.mark.frameworks
@pytest.mark.parametrize("name", ["upgrading.md", "waste.md"])
def test_sessions_that_need_torch(name, models, cli, monkeypatch):
    monkeypatch.setenv("MODELINDEX_PYTHON", os.environ["FRAMEWORK_PYTHON"])
    for command, shown in steps(ROOT / "docs" / name, models):
        assert_prints(cli, command, shown)


def test_the_demo_is_the_readmes_session():
    demo = (ROOT / "Makefile").read_text().replace("target/demo/models", "/models")
    assert [line for line in re.findall(r"^\$ (.*)", PAGES[0].read_text(), re.M) if f"\t{line}" not in demo] == []


def test_each_rule_has_an_example():
    assert [name for name, rule in builtin_rules().items() if "## Example" not in rule.manual] == []


@pytest.mark.parametrize("code", blocks("python", [ROOT / "docs/python.md", *TASKS]))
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
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / (target or page.name)
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", it).replace(" ", "-") for it in headings], f"{target}#{anchor}"


def test_the_readme_lists_every_page_and_the_api_page_every_function():
    readme, api = (ROOT / "README.md").read_text(), (ROOT / "docs/python.md").read_text()
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme] == []
    assert [name for name in modelindex.__all__ if name[0].islower() and f"`{name}" not in api] == []
