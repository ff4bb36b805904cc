"""On a terminal of 80 columns."""

import io

import numpy as np
import pytest
from checking import FIXTURES
from modelindex.checks.rules import builtin_rules
from modelindex.checks.runtimes.which import which_releases
from modelindex.cli.probe.tables import write_values
from modelindex.cli.runtime.verdicts import write_verdicts
from modelindex.crawler.ad_hoc import connect_paths
from modelindex.frameworks.probe.probe import Probe
from modelindex.frameworks.probe.values import NamedArray
from modelindex.reports.findings.table import write_manual


class Terminal(io.StringIO):
    def isatty(self):
        return True

    def widest(self):
        return max(map(len, self.getvalue().splitlines()))


@pytest.fixture
def terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("NO_COLOR", "1")
    return Terminal()


def test_probed_values_fit_with_names_and_numbers_whole(terminal):
    value = NamedArray("adaptive_avg_pool2d", "float32", np.full((2, 64, 56, 56), -0.0123456, "float32"))
    value.operator = "aten.adaptive_avg_pool2d.default"
    write_values(Probe([], [value]), "table", terminal)
    assert terminal.widest() <= 80
    assert {value.name, value.operator, "-0.0123456"} <= set(terminal.getvalue().split())


@pytest.mark.parametrize("rule", builtin_rules().values(), ids=lambda rule: rule.name)
def test_a_rules_manual_fits_and_loses_no_word(terminal, rule):
    write_manual(rule, terminal)
    page, _, _ = terminal.getvalue().rpartition("Its SQL")
    assert max(map(len, page.splitlines())) <= 80
    assert " ".join(rule.manual.replace("## ", "").split()) in " ".join(page.split())


def test_the_reasons_of_each_release_fit(terminal):
    with connect_paths(FIXTURES / "torch/lite.ptl") as connection:
        write_verdicts(which_releases(connection), terminal)
    _, *lines = terminal.getvalue().splitlines()
    assert max(map(len, lines)) <= 80 and "its bytecode version is 8" in terminal.getvalue()
