"""The `check` command and its outputs."""

import csv
import gzip
import io
import json
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path
from urllib.parse import unquote_to_bytes
from xml.etree import ElementTree

import jsonschema
import modelindex
import pytest
import xmlschema
from checking import FIXTURES, copy, pickle_calling, write
from markdown_it import MarkdownIt
from modelindex.checks.policy import load_policy
from modelindex.reports.findings import write_findings

pytestmark = pytest.mark.usefixtures("in_tmp_path")
DOCS = Path(__file__).parents[2] / "docs"
MARKUP = "=cmd|`x`\x1b[31m\u202e<img src=x>[a](http:b)**c**{0}&amp;@all\n# ]]>"


def rendered(result, format, everything=False):
    stream = io.StringIO()
    write_findings(result, format, stream, everything)
    return stream.getvalue()


@pytest.fixture
def odd_result(tmp_path):
    """Findings of every severity, whose paths, messages and notices are full of markup."""
    write(tmp_path / "m" / f"{MARKUP}.pkl", pickle_calling(MARKUP + " https://example.com www.example.com", "x"))
    write(tmp_path / "m" / os.fsdecode(b"caf\xe9 #1.ptl"), b"")
    copy("torch/lite.ptl", tmp_path / "m/lite.ptl")
    waiver = f"{{rule = 'stale', paths = ['a'], expires = 2000-01-01, reason = {json.dumps(MARKUP)}}}"
    write(Path("modelindex.toml"), f"waivers = [{waiver}]")
    result = modelindex.check("m")
    assert [it.severity for it in result.findings] == ["error", "warning", "note"]
    return result


@pytest.mark.parametrize("format", ["table", "csv", "markdown", "junit", "sarif"])
def test_no_control_character_gets_through(format, odd_result):
    assert rendered(odd_result, format).replace("\n", "").isprintable()


def test_json_keeps_every_character(odd_result):
    document = json.loads(rendered(odd_result, "json"))
    assert document["schema_version"] == 1
    assert list(document["findings"][0]) == ["rule", "severity", "path", "message", "fix", "subject", "conversion"]
    assert document["findings"][2]["subject"].startswith(MARKUP)
    assert [document["summary"][key] for key in ("models", "model_files", "failed")] == [2, 3, True]
    assert [json.loads(line) for line in rendered(odd_result, "jsonl").split("\n")[:-1]] == document["findings"]


def test_csv_holds_no_formula(odd_result):
    rows = list(csv.DictReader(io.StringIO(rendered(odd_result, "csv"))))
    assert [row["rule"] for row in rows] == ["damaged", "unoptimized", "unexpected-import"]
    assert rows[2]["subject"].startswith("'=cmd")


def test_markdown_shows_text_as_text(odd_result):
    html = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(rendered(odd_result, "markdown"))
    tags = set(re.findall(r"<(\w+)", html))
    assert tags == {"h2", "h3", "p", "strong", "ul", "li", "code", "table", "thead", "tbody", "tr", "th", "td"}
    assert html.count("<strong>") == 1
    assert html.replace("\u200b", "").count("&lt;img src=x&gt;[a](http:b)**c**{0}&amp;amp;@all") == 3
    assert not re.search(r"@all|https://|www\.", html)


@pytest.fixture(params=["odd", "clean"])
def any_result(request):
    if request.param == "odd":
        return request.getfixturevalue("odd_result")
    return modelindex.check(FIXTURES / "torch/state_dict.pt")


def test_junit_fits_its_schema_and_its_counts(any_result):
    text = rendered(any_result, "junit")
    xmlschema.validate(text, FIXTURES / "schemas/junit-10.xsd")
    root, summary = ElementTree.fromstring(text), any_result.summary
    assert int(root.get("failures")) == len(root.findall(".//failure")) == summary.errors + summary.warnings
    assert len(root.findall(".//skipped")) == summary.notes
    assert int(root.get("tests")) == len(root.findall(".//testcase")) > 0


def test_sarif_fits_its_schema(any_result):
    document = json.loads(rendered(any_result, "sarif"))
    schema = json.loads((FIXTURES / "schemas/sarif-schema-2.1.0.json").read_text(encoding="utf-8"))
    jsonschema.validate(document, schema, format_checker=jsonschema.FormatChecker())
    (run,) = document["runs"]
    assert len(run["results"]) == len(any_result.findings)
    for result in run["results"]:
        assert run["tool"]["driver"]["rules"][result["ruleIndex"]]["id"] == result["ruleId"]
        assert os.path.lexists(unquote_to_bytes(result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]))
        assert not re.search(r"(?<!\\)\[|(?<!\{)\{0", result["message"]["text"])


@pytest.mark.parametrize(("count", "hashes"), [(25_010, 0), (3000, 200)])
def test_sarif_keeps_within_githubs_limits_and_says_what_it_left_out(count, hashes, capsys):
    noise = f"array_to_string([md5(n || '.' || part) FOR part IN range({hashes})], '')"
    columns = f"'s3://b/' || n AS path, if(n % 2, 'error', 'note') AS severity, {noise} AS message"
    write(Path("many.sql"), f"SELECT {columns} FROM range({count}) numbers(n)")
    write(Path("modelindex.toml"), 'rules = ["many.sql"]')
    text = rendered(modelindex.check(FIXTURES / "torch/state_dict.pt"), "sarif")
    (run,) = json.loads(text)["runs"]
    levels = [result["level"] for result in run["results"]]
    assert (len(levels) <= 25_000, len(gzip.compress(text.encode(), 1)) < 10**7) == (True, True)
    assert levels.count("error") == count // 2
    (notice,) = run["invocations"][0]["toolConfigurationNotifications"]
    assert f"leaves out {count - len(levels):,} notes of many" in notice["message"]["text"] in capsys.readouterr().err
    first = run["results"][0]
    assert first["locations"][0]["physicalLocation"]["artifactLocation"] == {"uri": "file:///s3/b/1"}
    assert first["message"]["text"].startswith("s3://b/1: ")


def test_ten_thousand_findings_fit_on_a_screen():
    write(Path("many.sql"), "SELECT '/m/' || n AS path, n AS message, 'fix ' || n % 3 AS fix FROM range(10000) t(n)")
    write(Path("modelindex.toml"), 'rules = ["many.sql"]')
    result = modelindex.check(FIXTURES / "torch/state_dict.pt")
    table = rendered(result, "table")
    assert len(table.splitlines()) < 24
    assert all(text in table for text in ("10,000 findings", "fix 0", "fix 1", "fix 2", "and 9,996 more"))
    assert len(rendered(result, "markdown")) < 2000
    assert rendered(result, "table", everything=True).count("/m/") == 10_000


def test_the_nightly_line(cli, tmp_path):
    copy("torch/lite.ptl", tmp_path / "models/a.ptl")
    cli("crawl", "models")
    assert "models/a.ptl: its root module has no mobile_optimized tag" in cli("check", exit=1).stdout
    assert cli("check", "--fail-on", "error").stdout.endswith("Passed: 1 warning in 1 model.\n")
    assert "Failed" in cli("check", "-o", "out.sarif", exit=1).stderr
    assert json.loads(Path("out.sarif").read_text())["version"] == "2.1.0"


@pytest.mark.parametrize("words", ["--baseline known.json --write-baseline", "--write-baseline known.json"])
def test_adopting_a_baseline(words, cli):
    model = FIXTURES / "torch/lite.ptl"
    assert "recorded 1 finding in" in cli("check", model, *words.split()).stderr
    assert "1 in the baseline" in cli("check", model, "--baseline", "known.json").stdout


def test_a_gate_leaves_no_trace_in_the_warehouse(cli, scratch_warehouse):
    done = cli("check", FIXTURES / "torch/lite.ptl", "--runtime", "torch-lite==1.10", "--format", "json", exit=1)
    assert json.loads(done.stdout)["findings"][0]["rule"] == "incompatible-runtime"
    assert list(scratch_warehouse.iterdir()) == []


@pytest.mark.parametrize(
    ("words", "says"),
    [
        ("", "run `modelindex crawl FOLDER` first"),
        (".", "nothing was checked"),
        ("absent.ptl", "does not exist"),
        (". --config absent.toml", "cannot read the policy"),
        ("--checksum", "give them to `crawl`"),
        (". --as-of 1", "give only one"),
        ("--explain unoptimised", "did you mean `unoptimized`?"),
    ],
)
def test_a_check_that_cannot_run_exits_2(words, says, cli):
    done = cli("check", *words.split(), exit=2)
    assert (done.stdout, says in done.stderr) == ("", True)


def test_a_warehouse_without_models_does_not_pass(tmp_path):
    modelindex.crawl(copy("torch/state_dict.pt", tmp_path / "a.pt"))
    modelindex.forget(tmp_path / "a.pt")
    with pytest.raises(modelindex.UsageError, match="nothing was checked"):
        modelindex.check()


def test_explain(cli):
    assert "in torch 2.13 it raises" in cli("check", "--explain", "unoptimized").stdout
    assert re.search(r"(?m)^duplicate +note", cli("check", "--explain", "all").stdout)


def test_help_and_explain_do_not_wait_for_duckdb():
    for words in (["--help"], ["--explain", "stale"]):
        command = [sys.executable, "-X", "importtime", "-m", "modelindex", "check", *words]
        assert "duckdb" not in subprocess.run(command, capture_output=True, text=True, check=True).stderr


def test_the_examples_in_the_docs_work():
    text = "".join((DOCS / name).read_text(encoding="utf-8") for name in ("policy.md", "nightly.md"))
    for number, sql in enumerate(re.findall(r"```sql\n(.*?)```", text, re.DOTALL)):
        write(Path(f"rules/example-{number}.sql"), sql)
    policies = re.findall(r"```toml\n(.*?)```", text, re.DOTALL)
    assert len(policies) > 2
    for policy in policies:
        file = write(Path("modelindex.toml"), policy)
        result = modelindex.check(FIXTURES / "torch/lite.ptl", write_baseline=bool(load_policy(file).settings.baseline))
        assert ("example-0" in result.rules) == ("rules" in tomllib.loads(policy))


@pytest.mark.parametrize("command", ["check", "inspect", "graph", "show-pickle", "runtime which", "probe --list"])
def test_a_result_never_replaces_the_model_that_it_is_about(cli, tmp_path, command):
    fixture = "paddle/training/ckpt.pdmodel" if "probe" in command else "torch/lite.ptl"
    model = copy(fixture, tmp_path / "model")
    before = model.read_bytes()
    assert "-o would replace it" in cli(*command.split(), model, "-o", model, exit=2).stderr
    assert model.read_bytes() == before


def test_a_pass_says_when_it_did_not_read_the_weights(cli):
    model = FIXTURES / "torch/state_dict.pt"
    assert "The weights of 1 file were not read" in cli("check", model).stdout
    assert "not read" not in cli("check", model, "--checksum").stdout
