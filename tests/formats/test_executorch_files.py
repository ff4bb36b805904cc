"""What no loader tells: generations, partners, source lines, and faults."""

import base64
import io
import json
import math
import shutil
import tracemalloc
import zipfile
from pathlib import Path

import modelindex
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

FIXTURES = Path(__file__).parents[1] / "fixtures" / "executorch"
EDGE = "edge_dialect_exported_program/forward"


def inspect(name):
    return modelindex.inspect(FIXTURES / name)


def noted(model, key):
    return [row.value for row in model.metadata if row.key == key]


def place(folder, files):
    """Copy fixtures under new names, and inspect the first."""
    copies = [shutil.copy(FIXTURES / name, folder / new) for new, name in files.items()]
    return modelindex.inspect(copies[0])


def rezip(name, edit, compression=zipfile.ZIP_STORED):
    """A fixture with each member's content put through `edit(member, content)`, which drops it by giving None."""
    out = io.BytesIO()
    with zipfile.ZipFile(FIXTURES / name) as old, zipfile.ZipFile(out, "w", compression) as new:
        for member in old.namelist():
            if (content := edit(member, old.read(member))) is not None:
                new.writestr(member, content)
    return out.getvalue()


def replacing(suffix, change):
    return lambda member, content: change(content) if member.endswith(suffix) else content


@pytest.mark.parametrize(
    ("name", "key", "value", "reasons"),
    [
        ("portable.etrecord", "generation", "1.2", []),
        ("0.7/partial.etrecord", "generation", "0.x", ["nodes have no names"]),
        ("0.7/portable.etrecord", "representative_inputs", "pickle", ["nodes have no names", "bare pickle"]),
        ("external.ptd", "layout", "named_data", []),
        ("0.7/external.ptd", "layout", "named_data", []),
        ("0.6/external.ptd", "layout", "tensor_table", ["ExecuTorch 0.6"]),
        ("0.6/external.pte", "outdated_data_file", "external.ptd", []),
        ("0.6/portable.pte", "constant_segment", "true", []),
        ("stateful.pt2", "layout", "raw_weights", []),
        ("0.7/stateful.pt2", "layout", "pickled_weights", []),
        ("0.6/stateful.pt2", "layout", "flat", []),
        ("two_models.pt2", "default_model", "false", []),
        ("two_models.pt2", "executorch_program", "small.pte", []),
        ("dynamic.pte", "dynamic_shapes", "forward", []),
    ],
)
def test_says_which_generation_a_file_is_and_why_it_is_outdated(name, key, value, reasons):
    model = inspect(name)
    assert noted(model, key) == [value]
    assert all(part in reason for part, reason in zip(reasons, noted(model, "outdated"), strict=True))


def test_a_pt2_of_schema_7_is_outdated():
    older = rezip("0.6/stateful.pt2", replacing(".json", lambda text: text.replace(b'"major": 8', b'"major": 7')))
    (reason,) = noted(modelindex.inspect(older), "outdated")
    assert "schema is 7." in reason


@pytest.mark.parametrize(("identifier", "status"), [(b"ET02", "ok"), (b"ET13", "refused")])
def test_another_identifier_is_not_read_as_todays(identifier, status):
    model = modelindex.inspect((FIXTURES / "portable.pte").read_bytes().replace(b"ET12", identifier, 1))
    assert (model.status, model.format_version, model.weight_bytes) == (status, identifier.decode(), None)
    assert identifier.decode() in (model.error or noted(model, "outdated")[0])


@pytest.mark.parametrize(
    ("name", "heavy"),
    [
        ("portable.pte", ["aten::addmm.out"]),
        ("portable.etrecord", ["aten.addmm.default"]),
        ("conv.pte", []),
        ("conv.etrecord", []),
        ("lowered.etrecord", []),
        ("branches.pte", []),
    ],
)
def test_notes_heavy_operators_outside_delegates(name, heavy):
    assert noted(inspect(name), "heavy_kernel") == heavy


def test_a_vendors_kernel_is_not_left_outside():
    vendor = replacing(EDGE, lambda text: text.replace(b"aten.addmm", b"cortex_m.quantized_linear"))
    model = modelindex.inspect(rezip("portable.etrecord", vendor))
    assert (noted(model, "vendor_kernel"), noted(model, "heavy_kernel")) == (["cortex_m.quantized_linear.default"], [])


def test_constant_methods_give_their_values():
    model = inspect("methods.pte")
    assert sorted(noted(model, "constant_method")) == ["get_max_seq_len=64", "get_name=demo"]
    assert {graph.name for graph in model.graphs if graph.kind == "method"} == {"encode", "decode"}


@pytest.mark.parametrize("folder", [".", "0.6", "0.7"])
def test_weights_inside_xnnpack_are_counted(folder):
    program, record = inspect(f"{folder}/partial.pte"), inspect(f"{folder}/partial.etrecord")
    assert (program.parameter_count, program.weight_bytes) == (record.parameter_count, record.weight_bytes)


def test_weights_that_cannot_be_counted_are_unknown():
    opaque = modelindex.inspect((FIXTURES / "conv.pte").read_bytes().replace(b"XnnpackBackend", b"UnknownBackend"))
    assert noted(opaque, "opaque_backend") == ["UnknownBackend"]
    others = map(inspect, ["external.pte", "external_xnnpack.ptd", "lowered.etrecord"])
    assert [model.parameter_count for model in (opaque, *others)] == [None] * 4


def test_equal_weights_have_one_fingerprint_in_any_container():
    with zipfile.ZipFile(FIXTURES / "portable.etrecord") as archive:
        state_dict = modelindex.inspect(archive.read(f"{EDGE}_state_dict"))
    assert inspect("portable.etrecord").weights_fingerprint == state_dict.weights_fingerprint is not None
    assert inspect("stateful.pt2").weights_fingerprint == inspect("0.7/stateful.pt2").weights_fingerprint is not None


@pytest.mark.parametrize(
    ("files", "data_files", "missing"),
    [
        ({"m.pte": "external.pte", "m.ptd": "external.ptd"}, ["m.ptd"], 0),
        ({"m.pte": "external.pte", "a.ptd": "external_xnnpack.ptd", "b.ptd": "external.ptd"}, ["b.ptd"], 0),
        ({"m.pte": "external_xnnpack.pte", "weights.ptd": "external_xnnpack.ptd"}, ["weights.ptd"], 0),
        ({"m.pte": "external.pte"}, [], 4),
        ({"m.pte": "external_xnnpack.pte", "other.ptd": "external.ptd"}, [], 4),
        ({"m.pte": "external.pte", "m.ptd": "lite.ff"}, [], 4),
    ],
)
def test_holds_external_keys_against_the_data_files_beside_a_program(tmp_path, files, data_files, missing):
    model = place(tmp_path, files)
    assert (model.status, noted(model, "external_key_count")) == ("ok", ["4"])
    assert (noted(model, "data_file"), len(noted(model, "missing_key"))) == (data_files, missing)


def test_a_key_of_the_wrong_shape_is_missing_whatever_other_models_hold(tmp_path):
    shape = next(tensor.shape for tensor in inspect("external.ptd").tensors if tensor.name == "first.weight")
    right, wrong = (np.array([2, *sizes], "<i4").tobytes() for sizes in (shape, shape[::-1]))
    (tmp_path / "m.ptd").write_bytes((FIXTURES / "external.ptd").read_bytes().replace(right, wrong))
    model = place(tmp_path, {"m.pte": "external.pte", "other.ptd": "external.ptd"})
    assert noted(model, "missing_key") == noted(model, "mismatched_key") == ["first.weight"]


def test_a_program_is_read_again_when_its_data_file_comes(tmp_path, sql):
    place(tmp_path, {"m.pte": "external.pte"})
    missing = "SELECT count(*) FROM metadata WHERE key = 'missing_key'"
    modelindex.crawl(tmp_path)
    assert sql(missing) == [(4,)]
    place(tmp_path, {"weights.ptd": "external.ptd"})
    modelindex.crawl(tmp_path)
    assert sql(missing) == [(0,)]
    assert sql("SELECT format FROM artifacts ORDER BY 1") == [("executorch_ptd",), ("executorch_pte",)]


@pytest.mark.parametrize(
    ("files", "link"),
    [
        ({"m.etrecord": "portable.etrecord", "m.pte": "portable.pte"}, ["m.pte", "instructions, weights, name"]),
        ({"m_etrecord.bin": "conv.etrecord", "m.pte": "conv.pte"}, ["m.pte", "instructions, weights, name"]),
        ({"m.bin": "portable.etrecord", "a.bpte": "portable.bpte"}, ["a.bpte", "instructions, weights, alone"]),
        ({"m.bin": "branches.etrecord", "a.pte": "branches.pte"}, ["a.pte", "instructions, alone"]),
        # A namesake of the same structure loses to the program that has the record's weights.
        (
            {"m.etrecord": "portable.etrecord", "m.pte": "external.pte", "b.pte": "portable.pte"},
            ["b.pte", "instructions, weights"],
        ),
        ({"m.etrecord": "portable.etrecord", "m.pte": "conv.pte"}, []),
        ({"m.etrecord": "portable.etrecord", "m.pte": "lite.ff"}, []),
        ({"m.etrecord": "portable.etrecord", "a.pte": "portable.pte", "b.pte": "portable.pte"}, []),
        ({"m.etrecord": "portable.etrecord", "a.pte": "external.pte", "b.pte": "conv.pte"}, []),
    ],
)
def test_links_a_record_to_a_program_only_on_evidence(tmp_path, files, link):
    model = place(tmp_path, files)
    assert (model.status, noted(model, "inferred_program") + noted(model, "inferred_from")) == ("ok", link)


@pytest.mark.parametrize("name", ["portable.etrecord", "classify.etrecord", "0.6/portable.etrecord"])
def test_maps_an_instruction_to_its_operator_and_source_line(name):
    step = modelindex.read_etrecord(FIXTURES / name).instruction(4)
    assert (step.kernel, step.operators) == ("aten::addmm.out", ["aten.addmm.default"])
    assert [(frame.file, frame.code) for frame in step.sources] == [
        ("make_executorch.py", "return self.second(hidden)")
    ]
    assert step.nodes[0].module == "second"


@pytest.mark.parametrize(
    ("name", "inside"),
    [
        ("partial.etrecord", {"aten.permute_copy.default", "aten.view_copy.default"}),
        ("lowered.etrecord", {"aten.linear.default"}),
    ],
)
def test_maps_a_delegate_call_to_the_operators_inside(name, inside):
    steps = modelindex.read_etrecord(FIXTURES / name).instructions()
    assert {operator for step in steps if step.delegate == "XnnpackBackend" for operator in step.operators} == inside


def test_each_delegate_call_around_attention_has_its_own_operators():
    record = modelindex.read_etrecord(FIXTURES / "attention.etrecord")
    program = record.inferred_program.program.methods[0].instructions
    calls = [step for step in record.instructions() if step.delegate]
    assert len(calls) > 1
    for operator, kernel in [("aten.bmm.default", "XNNBatchMatrixMultiply"), ("aten._softmax.default", "XNNSoftmax")]:
        in_blobs = [program[step.index].backend.blob.operators.count(kernel) for step in calls]
        assert [step.operators.count(operator) for step in calls] == in_blobs
    assert all(len(step.nodes) == 1 for step in record.instructions() if step.kernel)


def test_inspect_lists_the_operators_from_before_lowering_apart(cli):
    path = FIXTURES / "conv.etrecord"
    assert "aten.conv2d.default" not in cli("inspect", path).stdout
    lines = cli("inspect", "--all", path).stdout.splitlines()
    assert "aten.conv2d.default" in next(line for line in lines if "in exported_program" in line)


def test_the_program_settles_which_pieces_of_an_operator_were_delegated(tmp_path):
    alone, linked = place(tmp_path, {"m.etrecord": "partial.etrecord"}), inspect("partial.etrecord")
    assert "aten.addmm.default" in noted(alone, "maybe_outside")
    assert (noted(linked, "heavy_kernel"), noted(linked, "maybe_outside")) == (["aten.addmm.default"], [])
    assert noted(place(tmp_path, {"whole.etrecord": "conv.etrecord"}), "maybe_outside") == []


def test_an_unknown_instruction_or_method_is_named():
    record = modelindex.read_etrecord(FIXTURES / "methods.etrecord")
    with pytest.raises(modelindex.UsageError, match=r"no method 'forward'; it has .*encode"):
        record.instruction(0)
    with pytest.raises(modelindex.UsageError, match="instruction 99 of encode"):
        record.instruction(99, "encode")


def test_inspect_shows_source_lines_and_the_tables_hold_none(cli):
    shown = cli("inspect", FIXTURES / "portable.etrecord").stdout
    assert any("forward:4" in line and "return self.second(hidden)" in line for line in shown.splitlines())
    assert "make_executorch.py" not in repr(inspect("portable.etrecord"))


@pytest.mark.parametrize("name", ["stateful.pt2", "0.7/stateful.pt2", "0.6/stateful.pt2"])
def test_read_pt2_gives_nodes_and_weights_in_every_layout(name):
    program = modelindex.read_pt2(FIXTURES / name)["model"]
    assert dict(program.graph.nodes[-1].arguments)["value"] == -math.inf
    assert program.state_dict["tied"].numpy().tolist() == program.state_dict["weight"].numpy().tolist()
    assert program.constants["mask"].numpy().dtype == bool
    (x, steps), _ = program.example_inputs
    assert (x.shape, steps) == ((2, 4), 3)


def test_a_symbolic_size_keeps_its_name_and_range():
    program = modelindex.read_etrecord(FIXTURES / "dynamic.etrecord").edge_dialect_program
    assert program.range_constraints[program.inputs[0].shape[0]][1] == 16


def test_read_etrecord_takes_bytes_and_open_files():
    path = FIXTURES / "portable.etrecord"
    with path.open("rb") as file:
        records = [modelindex.read_etrecord(target) for target in (path, path.read_bytes(), file)]
    assert records[0].debug_handle_map == records[1].debug_handle_map == records[2].debug_handle_map


def test_a_zip_without_the_identifier_is_no_etrecord():
    with pytest.raises(modelindex.FormatError, match="no ETRECORD_V0"):
        modelindex.read_etrecord(rezip("portable.etrecord", replacing("ETRECORD_V0", lambda _: None)))
    with pytest.raises(modelindex.FormatError, match="no zip"):
        modelindex.read_etrecord(FIXTURES / "portable.pte")


@pytest.mark.parametrize("name", ["methods.etrecord", "stateful.pt2"])
def test_a_recompressed_zip_gives_the_same_facts(name):
    stored = modelindex.inspect((FIXTURES / name).read_bytes())
    deflated = modelindex.inspect(rezip(name, lambda _, content: content, zipfile.ZIP_DEFLATED))
    assert (deflated.status, deflated.tensors, deflated.operators) == ("ok", stored.tensors, stored.operators)


@pytest.mark.parametrize(
    ("name", "suffix", "change", "cause"),
    [
        ("portable.etrecord", "_state_dict", lambda _: None, "forward_state_dict is missing"),
        ("portable.etrecord", "_constants", lambda _: None, "forward_constants is missing"),
        ("portable.etrecord", "_state_dict", lambda content: content[:-100], "forward_state_dict: "),
        ("portable.etrecord", EDGE, lambda content: content[:-100], f"the JSON of {EDGE} is corrupt"),
        ("portable.etrecord", EDGE, lambda _: None, "no edge graph"),
        ("portable.etrecord", "delegate_map", lambda _: b"[]", "the JSON of delegate_map is corrupt"),
        ("conv.pt2", "weight_0", lambda _: None, "weight_0, which holds the tensor"),
        ("conv.pt2", "weight_0", lambda content: content[:-4], "bytes, and data/weights/weight_0 has"),
        ("conv.pt2", "weights_config.json", lambda _: None, "model_weights_config.json"),
        ("0.6/stateful.pt2", "state_dict.pt", lambda _: None, "serialized_state_dict.pt"),
    ],
)
def test_a_broken_member_is_named(name, suffix, change, cause):
    model = modelindex.inspect(rezip(name, replacing(suffix, change)))
    assert model.status == "damaged"
    assert cause in model.error


def test_endless_nesting_is_refused():
    nested = replacing(EDGE, lambda content: b'{"x": ' + b"[" * 100_000 + b"]" * 100_000 + b"," + content[1:])
    assert modelindex.inspect(rezip("portable.etrecord", nested)).status == "refused"


def test_weights_inside_the_json_of_a_lowered_graph_are_not_kept(tmp_path):
    blob, key = base64.b64encode(np.random.default_rng(0).bytes(30 << 20)), b'processed_bytes\\": \\"'
    path = tmp_path / "large.etrecord"
    path.write_bytes(rezip("lowered.etrecord", replacing(EDGE, lambda text: text.replace(key, key + blob))))
    small = inspect("lowered.etrecord")
    tracemalloc.start()
    large = modelindex.inspect(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert large.operators == small.operators
    assert peak < 4 << 20 < len(blob) < large.size_bytes


FLATBUFFERS = ["conv.pte", "lowered.pte", "portable.bpte", "external.ptd", "0.6/external.ptd", "lite_optimized.ff"]


@pytest.mark.parametrize("name", [*FLATBUFFERS, "branches.pte", "lite.ff"])
def test_a_cut_flatbuffer_is_damaged(name):
    data = (FIXTURES / name).read_bytes()
    for end in range(len(data.rstrip(b"\0")) - 1, 256, -53):
        assert modelindex.inspect(data[:end]).status == "damaged", end


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.sampled_from(FLATBUFFERS), st.lists(st.tuples(st.floats(0, 1), st.integers(0, 255)), min_size=1, max_size=6))
def test_a_corrupt_flatbuffer_gets_a_status_and_no_internal_error(name, edits):
    data = bytearray((FIXTURES / name).read_bytes())
    for where, byte in edits:
        data[8 + int(where * (len(data) - 9))] = byte
    model = modelindex.inspect(data)
    assert model.status == "ok" or "Error" not in model.error


def test_a_method_may_be_named_like_a_part_of_a_graph():
    out = io.BytesIO()
    with zipfile.ZipFile(FIXTURES / "methods.etrecord") as old, zipfile.ZipFile(out, "w") as new:
        for member in old.namelist():
            content = old.read(member)
            if member.endswith("_map"):
                content = json.dumps(
                    {key.replace("encode", "get_constants"): v for key, v in json.loads(content).items()}
                )
            new.writestr(member.replace("encode", "get_constants"), content)
    assert sorted(modelindex.read_etrecord(out).edge_programs) == ["decode", "get_constants"]
