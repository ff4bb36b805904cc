"""Where a model's bytes and work go, as `inspect` shows it."""

import re

import modelindex
from checking import FIXTURES
from modelindex.text import size


def shown(cli, name):
    text = cli("inspect", FIXTURES / name).stdout
    return text, dict(re.findall(r"(?m)^  (\S+(?: \S+)*)  +(.*)", text))


def test_a_program_shows_its_sections_work_and_memory(cli):
    model = modelindex.inspect(FIXTURES / "executorch/partial.pte")
    (method,) = model.graphs
    _, facts = shown(cli, "executorch/partial.pte")
    assert all(f"{it.kind} {size(it.size_bytes)} (" in facts["sections"] for it in model.sections)
    assert facts["MACs"] == "96 (0% delegated)"
    assert shown(cli, "executorch/attention.pte")[1]["MACs"].endswith(" (100% delegated)")
    assert facts["planned memory"] == size(method.planned_bytes)


def test_a_record_names_the_lines_that_break_its_delegation(cli):
    text, _ = shown(cli, "executorch/attention.etrecord")
    breaks = text.partition("between delegate calls")[2].partition("\n\n")[0]
    assert re.search(r"aten\.expand_copy\.default +forward +2 +\S+\.py:\d+", breaks)
    assert "bmm" not in breaks
    assert "Inspect its ETRecord" in shown(cli, "executorch/attention.pte")[0]


def test_what_is_unknown_or_absent_is_not_shown(cli):
    assert not shown(cli, "torch/lite.ptl")[1].keys() & {"MACs", "planned memory"}
    assert "delegate" not in shown(cli, "executorch/portable.pte")[0]
