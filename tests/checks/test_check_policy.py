"""Policies, baselines and users' own rules."""

import json
import os
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import duckdb
import modelindex
import pytest
from checking import FIXTURES, copy, found, pickle_calling, write
from modelindex.checks.context import glob_condition
from modelindex.checks.policy import load_policy

pytestmark = pytest.mark.usefixtures("in_tmp_path")
POLICY, BASELINE = Path("modelindex.toml"), Path("known.json")


@pytest.fixture
def fleet(tmp_path):
    """Two unoptimized models, one of them with old bytecode."""
    copy("torch/lite.ptl", tmp_path / "models/android/new.ptl")
    copy("torch/lite_v5.ptl", tmp_path / "models/ios/old.ptl")
    modelindex.crawl("models")
    return tmp_path / "models"


def waiver(rule, path, expires="2999-01-01", more=""):
    return f'[[waivers]]\nrule = "{rule}"\npaths = ["{path}"]\nreason = "agreed"\nexpires = {expires}\n{more}\n'


def notices(result):
    return [notice.kind for notice in result.summary.notices]


@pytest.mark.parametrize(
    ("glob", "matched", "missed"),
    [
        ("/m/app", "/m/app/x/a.pt", "/m/app2/a.pt"),
        ("/m/app/", "/m/app/a.pt", "/x/m/app/a.pt"),
        ("/m/*.pt", "/m/a.pt", "/m/x/a.pt"),
        ("/m/**/*.pt", "/m/a.pt", "/m/a.ptl"),
        ("/m/**", "/m/x/y/a.pt", "/mm/a.pt"),
        ("*.{ptl,pte}", "/m/x/a.pte", "/m/a.pt"),
        ("v[0-9]/?.pt", "/m/v1/a.pt", "/m/vx/a.pt"),
        ("v[!0-9]", "/m/vx/a.pt", "/m/v1/a.pt"),
        ("run[1]/it's (a+b){.pt", "/m/run[1]/it's (a+b){.pt", "/m/run2/it's (a+b){.pt"),
        ("app/**", "/m/x/app/a.pt", "/m/myapp/a.pt"),
        ("build", "/build/repo/build/a.pt", "/build/repo/src/a.pt"),
        ("./app", "/build/repo/app/a.pt", "/build/repo/x/app/a.pt"),
        ("../other/*.pt", "/build/other/a.pt", "/build/repo/other/a.pt"),
        (".", "/build/repo/a.pt", "/build/a.pt"),
        ("app.apk", "/m/app.apk!/assets/a.ptl", "/m/app.apks"),
        ("s3://bucket/m", "s3://bucket/m/a.pt", "s3://bucket2/m/a.pt"),
        ("modèles", "/m/modèles/a\n.pt", "/m/modeles/a.pt"),
    ],
)
def test_globs(glob, matched, missed):
    query = f"SELECT path FROM unnest($1) paths(path) WHERE {glob_condition(glob, '/build/repo')}"
    assert duckdb.execute(query, [[matched, missed]]).fetchall() == [(matched,)]


def test_a_targets_runtimes_judge_only_its_paths(fleet):
    write(
        POLICY,
        """
        [[targets]]
        paths = ["android"]
        runtimes = ["torch-lite==1.10"]
        """,
    )
    assert found("incompatible-runtime") == [("new.ptl", "error", "torch-lite==1.10")]
    subjects = [(name, subject) for name, _, subject in found("incompatible-runtime", runtimes="torch-lite==1.8")]
    assert subjects == [("new.ptl", "torch-lite==1.10"), ("new.ptl", "torch-lite==1.8"), ("old.ptl", "torch-lite==1.8")]


def test_a_given_runtime_stands_in_for_the_policys_own(fleet):
    write(POLICY, 'runtimes = ["torch-lite==1.8"]')
    assert len(found("incompatible-runtime")) == 2
    assert found("incompatible-runtime", runtimes="torch-lite==1.13") == []


def test_files_that_a_policy_names_are_found_from_its_folder(fleet):
    write(Path("conf/ops.yaml"), "- aten::relu\n")
    write(Path("conf/policy.toml"), 'runtimes = ["ops.yaml"]\nbaseline = "known.json"')
    assert modelindex.check(config="conf/policy.toml", write_baseline=True).summary.runtimes == ["ops.yaml"]
    assert "incompatible-runtime" in Path("conf/known.json").read_text()


def test_a_glob_that_matches_nothing_fails_the_nightly_check_but_not_a_gate(fleet):
    write(POLICY, '[[targets]]\nname = "phones"\npaths = ["ios", "andriod"]')
    assert found("unmatched-target") == [("modelindex.toml", "warning", "andriod")]
    assert found("unmatched-target", fleet) == [("modelindex.toml", "note", "andriod")]


def test_a_runtime_that_judged_nothing_is_named(fleet):
    (notice,) = modelindex.check(runtimes=["paddle==2.6", "torch==2.13"]).summary.notices
    assert "paddle==2.6 judged nothing" in notice.message


def test_a_targets_settings_win_over_the_top_of_the_policy(fleet):
    write(
        POLICY,
        """
        severity = {unoptimized = "off"}
        minimum-versions = {bytecode = 9}
        [[targets]]
        paths = ["ios"]
        severity = {unoptimized = "error"}
        minimum-versions = {bytecode = 5}
        """,
    )
    assert found("unoptimized") == [("old.ptl", "error")]
    assert found("outdated-version") == [("new.ptl", "warning", "bytecode")]


@pytest.mark.parametrize(
    ("severity", "expected"),
    [
        ('unoptimized = "error"', ["error", "note"]),
        ('"unoptimized:notes" = "warning"', ["warning", "warning"]),
        ('"unoptimized:notes" = "off"', ["warning"]),
        ('unoptimized = "off"', []),
    ],
)
def test_severity_of_a_rule_and_of_its_notes(severity, expected):
    write(POLICY, f"[severity]\n{severity}")
    result = modelindex.check([FIXTURES / "torch/lite.ptl", FIXTURES / "torch/script.pt"])
    assert [finding.severity for finding in result.findings] == expected


def test_fail_on(fleet):
    assert [modelindex.check(fail_on=level).failed for level in ("note", "warning", "error")] == [True, True, False]
    write(POLICY, 'fail-on = "never"')
    assert (modelindex.check().failed, modelindex.check(fail_on="warning").failed) == (False, True)


def test_the_nearest_policy_is_found_up_to_the_top_of_the_repository(tmp_path, monkeypatch):
    write(POLICY, "")
    write(Path("repo/sub/pyproject.toml"), "[tool.ruff]\nnot even TOML")
    monkeypatch.chdir("repo/sub")
    assert load_policy().file == tmp_path / POLICY
    Path("../.git").mkdir()
    assert load_policy().file is None
    write(Path("../pyproject.toml"), '[project]\nname = "x"\n[[tool.modelindex.targets]]\npaths = ["a"]')
    assert load_policy().settings.targets[0].paths == ["a"]
    monkeypatch.setenv("MODELINDEX_CONFIG", str(tmp_path / POLICY))
    assert load_policy().file == tmp_path / POLICY


def test_a_policy_may_be_saved_on_windows():
    clean = 'fail-on = "error"\nruntimes = ["torch==2.13"]\ngrace-period = "90m"\n' + waiver("outdated-version", "a")
    windows = ("\ufeff" + clean).replace("\n", "\r\n")
    assert load_policy(write(POLICY, windows)).settings == load_policy(write(POLICY, clean)).settings


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("alowed-imports = []", "no key `alowed-imports`; did you mean `allowed-imports`?"),
        ('[[targets]]\npaths = ["a"]\nruntmes = []', "targets[1]: there is no key `runtmes`; did you mean `runtimes`?"),
        ('[[targets]]\npaths = ["a"]\nfail-on = "error"', "`fail-on` belongs at the top"),
        ('[[targets]]\nname = "a"', "targets[1] needs `paths`"),
        ('[[targets]]\npaths = ["[z-a]"]', "`[z-a]` is no valid glob"),
        ('[[targets]]\npaths = ["a"]\nmobile = "yes"', "targets[1].mobile must be true or false"),
        ('[severity]\nunoptimised = "off"', "no rule `unoptimised`; did you mean `unoptimized`?"),
        ('[severity]\nstale = "warn"', "did you mean `warning`?"),
        ("[minimum-versions]\nbitecode = 8", "did you mean `bytecode`?"),
        ('[minimum-versions]\npaddle = ">=2"', "`>=2` is no version"),
        ("stale-after = 7", "stale-after: `7` is no length of time"),
        ('[[waivers]]\nrule = "stale"\npaths = ["a"]', "waivers[1] needs `reason` and `expires`"),
        (waiver("stale", "a", expires='"01/02/2027"'), "`01/02/2027` is no date"),
        (waiver("stael", "a"), "did you mean `stale`?"),
        ('runtimes = ["torch==0.1"]', "no facts on torch==0.1"),
        ('rules = ["absent/*.sql"]', "matches no SQL file"),
        ("fail-on = error", "line 1"),
        ('Fail_On = "error"', "did you mean `fail-on`?"),
        ('fail-on = "Error"', "did you mean `error`?"),
        ('runtime = ["torch==2.13"]', "did you mean `runtimes`?"),
        ('runtimes = "torch==2.13"', 'runtimes must be a list, in brackets: ["torch==2.13"]'),
        ('[targets]\npaths = ["a"]', "start each with [[targets]]"),
        ('grace-period = "1 hour"', 'write one such as "30m"'),
        (waiver("outdated_version", "a"), "did you mean `outdated-version`?"),
        ("fail-on = 'note'".encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_a_mistake_in_the_policy_is_named(text, says):
    write(POLICY, text)
    with pytest.raises(modelindex.UsageError) as raised:
        modelindex.check(FIXTURES / "torch/lite.ptl")
    assert says in str(raised.value)
    assert str(raised.value).count("modelindex.toml") == 1


def test_a_waiver_matches_rule_path_and_subject(tmp_path):
    for name in ("a/system", "a/popen", "b/system"):
        write(tmp_path / f"{name}.pkl", pickle_calling("posix", name[2:]))
    write(POLICY, waiver("unexpected-import", "./a", more='subject = "posix.sys*"') + waiver("damaged", "b"))
    result = modelindex.check(tmp_path)
    assert [it.path for it in result.findings] == [f"{tmp_path}/a/popen.pkl", f"{tmp_path}/b/system.pkl"]
    assert (result.summary.waived, notices(result)) == (1, ["unused-waiver"])


def test_a_waiver_holds_through_its_last_day_and_is_then_reported(fleet):
    today = datetime.now(UTC).date()
    write(POLICY, waiver("unoptimized", "ios", today) + waiver("unoptimized", "android", today - timedelta(days=1)))
    result = modelindex.check(rules="unoptimized", as_of=1)
    assert ([Path(it.path).name for it in result.findings], notices(result)) == (["new.ptl"], ["expired-waiver"])


def test_overlapping_waivers_are_both_used_and_count_a_finding_once(fleet):
    write(POLICY, waiver("unoptimized", "ios") + waiver("unoptimized", "*.ptl"))
    result = modelindex.check()
    assert (result.summary.waived, notices(result)) == (2, [])


def test_a_gate_does_not_call_the_waivers_of_other_files_unused(fleet):
    write(POLICY, waiver("damaged", "ios"))
    assert notices(modelindex.check(fleet / "android")) == []
    assert notices(modelindex.check(fleet / "ios")) == ["unused-waiver"]


def test_the_grace_period_spares_only_what_was_being_written_at_the_crawl(tmp_path):
    def age(path, hours):
        os.utime(path, (time.time() - 3600 * hours,) * 2)

    for name, hours in [("fresh", 0.1), ("old", 2), ("far_future", -999)]:
        age(write(tmp_path / f"m/{name}.ptl", b""), hours)
    paddle = copy("paddle/mlp_pir", tmp_path / "m/paddle")
    age(paddle / "model.json", 2)
    os.truncate(paddle / "model.pdiparams", 100)
    modelindex.crawl("m")
    assert len(found("damaged")) == 4
    write(POLICY, 'grace-period = "30m"')
    assert found("damaged") == [("far_future.ptl", "error"), ("old.ptl", "error")]
    assert modelindex.check().summary.spared == 2
    assert len(found("damaged", "m")) == 4  # whatever is about to be published is fresh


def test_a_baseline_fails_only_on_new_findings(fleet):
    assert not modelindex.check(baseline=BASELINE, write_baseline=True).failed
    copy("torch/lite_v6.ptl", fleet / "ios/old.ptl")  # the message changes, the finding stays
    copy("torch/lite_two_methods.ptl", fleet / "android/newer.ptl")
    modelindex.crawl(fleet)
    result = modelindex.check(baseline=BASELINE)
    assert [(it.rule, Path(it.path).name) for it in result.findings] == [("unoptimized", "newer.ptl")]
    assert (result.failed, result.summary.baselined) == (True, 3)


def test_a_baseline_tells_runtimes_apart(fleet):
    modelindex.check(runtimes="torch-lite==1.8", baseline=BASELINE, write_baseline=True)
    new = found("incompatible-runtime", runtimes=["torch-lite==1.8", "torch-lite==1.7"], baseline=BASELINE)
    assert {subject for *_, subject in new} == {"torch-lite==1.7"}


def test_a_baseline_moves_with_its_checkout(tmp_path):
    copy("torch/lite.ptl", tmp_path / "one/m.ptl")
    modelindex.check("one", baseline="one/known.json", write_baseline=True)
    Path("one").rename("two")
    assert modelindex.check("two", baseline="two/known.json").findings == []


def test_writing_a_baseline_drops_what_is_fixed_and_keeps_what_was_not_checked(fleet):
    modelindex.check(runtimes="torch-lite==1.8", baseline=BASELINE, write_baseline=True)
    before = BASELINE.read_text().splitlines()
    copy("torch/lite_optimized.ptl", fleet / "android/new.ptl")
    assert notices(modelindex.check(fleet / "ios", baseline=BASELINE)) == []
    assert notices(modelindex.check(fleet / "android", baseline=BASELINE)) == ["fixed-in-baseline"]
    modelindex.check(fleet / "android", baseline=BASELINE, write_baseline=True)
    dropped = set(before) - set(BASELINE.read_text().splitlines())
    assert dropped == {'  {"rule":"unoptimized","path":"models/android/new.ptl"},'}


def test_a_missing_or_foreign_baseline_is_an_error_and_is_never_replaced(fleet):
    with pytest.raises(modelindex.UsageError, match="add --write-baseline"):
        modelindex.check(baseline=BASELINE)
    with pytest.raises(modelindex.UsageError, match="needs a file"):
        modelindex.check(write_baseline=True)
    program = copy("paddle/mlp_pir/model.json", Path("model.json"))
    with pytest.raises(modelindex.UsageError, match="not a baseline"):
        modelindex.check(baseline=program, write_baseline=True)
    assert "base_code" in json.loads(program.read_text())


def test_as_of_gives_the_findings_of_an_earlier_crawl(fleet):
    copy("torch/lite_optimized.ptl", fleet / "android/new.ptl")
    modelindex.crawl(fleet)
    assert found("unoptimized") == [("old.ptl", "warning")]
    assert found("unoptimized", as_of=1) == [("new.ptl", "warning"), ("old.ptl", "warning")]


def test_a_users_rule_needs_only_a_path(fleet):
    write(POLICY, 'rules = ["rules"]')
    write(Path("rules/any-operator.sql"), "\ufeffSELECT PATH FROM operators;  -- several rows a model\r\n")
    assert found("any-operator") == [("new.ptl", "warning"), ("old.ptl", "warning")]


def test_a_users_rule_has_a_header_and_obeys_the_policy(fleet):
    sql = """-- Too large for the app.
        -- Severity: error
        SELECT path, size_bytes AS subject, 'shrink it' AS fix FROM artifacts JOIN policy.targets USING (path)"""
    write(Path("large.sql"), sql)
    write(POLICY, 'rules = ["*.sql"]\n[[targets]]\npaths = ["*.ptl"]\n' + waiver("large", "ios"))
    (finding,) = modelindex.check(rules="large").findings
    size = str((fleet / "android/new.ptl").stat().st_size)
    assert (finding.severity, finding.message, finding.subject) == ("error", "Too large for the app.", size)


@pytest.mark.parametrize("pattern", ["rules", "rules/ours", "rules/**/*.sql"])
def test_a_users_rule_may_be_a_folder_of_subjects(pattern, fleet):
    write(POLICY, f'rules = ["{pattern}"]')
    write(Path("rules/README.md"), "Our rules")
    write(Path("rules/ours/rule.md"), "Not for our app.\nseverity: error\n\nAsk the app team.\n")
    write(Path("rules/ours/_lite.sql"), "FROM artifacts WHERE format = 'torch_lite';")
    write(Path("rules/ours/old.sql"), "SELECT path, 'old' AS subject FROM lite WHERE bytecode_version < 8; -- why\n")
    write(Path("rules/ours/new.sql"), "SELECT 'note' AS severity, path FROM lite WHERE bytecode_version >= 8")
    assert found("ours") == [("old.ptl", "error", "old"), ("new.ptl", "note")]
    assert load_policy().rules["ours"].manual == "Ask the app team."


@pytest.mark.parametrize(
    ("name", "sql", "says"),
    [
        ("mine", "SELECT pth FROM artifacts", "pth"),
        ("mine", "SELECT format FROM artifacts", "must select a column named path"),
        ("mine", "DROP VIEW artifacts; SELECT 'a' AS path", "must be one SELECT"),
        ("mine", "-- to do", "must be one SELECT"),
        ("mine", "-- severity: fatal\nFROM artifacts", "no severity `fatal`"),
        ("mine", "SELECT path, 'high' AS severity FROM artifacts", "no severity `high`"),
        ("damaged", "FROM artifacts", "rename the file"),
    ],
)
def test_a_broken_rule_stops_the_check(name, sql, says, fleet):
    write(Path(f"{name}.sql"), sql)
    write(POLICY, 'rules = ["*.sql"]')
    with pytest.raises(modelindex.ModelIndexError, match=f"(?s){name}.sql.*{says}"):
        modelindex.check()
