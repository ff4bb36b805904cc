"""The ML-BOM, held against CycloneDX's own schema."""

import hashlib
import json
import shutil
from pathlib import Path

import modelindex
import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator

FIXTURES = Path(__file__).parents[1] / "fixtures"
SCHEMA = JsonStrictValidator(SchemaVersion.V1_6)


@pytest.fixture
def export(cli):
    def run(*options):
        text = cli("export", "--format", "cyclonedx", *options).stdout
        assert SCHEMA.validate_str(text) is None
        return json.loads(text)

    return run


def properties(component):
    return {it["name"].removeprefix("modelindex:"): it["value"] for it in component["properties"]}


def test_every_model_of_every_format_is_a_valid_component(export, sql):
    modelindex.crawl(FIXTURES)
    bom = export()
    assert [(it["bom-ref"],) for it in bom["components"]] == sql("SELECT model FROM models ORDER BY model")
    assert {it["type"] for it in bom["components"]} == {"machine-learning-model"}
    bom["components"][0]["type"] = "model"
    assert SCHEMA.validate_str(json.dumps(bom)) is not None


def test_a_component_has_its_hash_ports_and_companions(tmp_path, export):
    program = Path(shutil.copy(FIXTURES / "executorch/conv.pte", tmp_path))
    paddle = shutil.copytree(FIXTURES / "paddle/mlp", tmp_path / "mlp")
    modelindex.crawl(tmp_path, checksum=True)
    conv, mlp = export()["components"]
    assert conv["name"] == "conv.pte"
    assert conv["hashes"] == [{"alg": "SHA-256", "content": hashlib.sha256(program.read_bytes()).hexdigest()}]
    shape = modelindex.inspect(program).ports[0].shape
    assert conv["modelCard"]["modelParameters"]["inputs"] == [{"format": f"forward: float32{shape}"}]
    assert properties(conv).items() >= {"format": "executorch_pte", "delegate": "XnnpackBackend"}.items()
    assert "bytecode_version" not in properties(conv)
    assert [it["evidence"]["occurrences"] for it in mlp["components"]] == [
        [{"location": str(paddle / "model.pdiparams")}]
    ]


def test_a_model_in_a_hugging_face_cache_has_a_purl(tmp_path, place, export):
    revision = "0123456789abcdef" * 2 + "01234567"
    place(f"hub/models--org--name/snapshots/{revision}/pytorch_model.bin")
    modelindex.crawl(tmp_path)
    [model] = export()["components"]
    assert (model["version"], model["purl"]) == (revision, f"pkg:huggingface/org/name@{revision}")


def test_a_folder_is_one_component_with_its_licence_architecture_and_pedigree(export, sql):
    modelindex.crawl([FIXTURES / "models/adapter", FIXTURES / "models/sharded"], checksum=True)
    adapter, sharded = export()["components"]
    [(base, _, _), (_, license, architecture)] = sql(
        "SELECT base_model, license, architecture FROM models ORDER BY name"
    )
    assert (adapter["name"], adapter["pedigree"]["ancestors"][0]["name"]) == ("adapter", base)
    assert sharded["licenses"][0]["license"]["id"].lower() == license
    assert sharded["modelCard"]["modelParameters"]["modelArchitecture"] == architecture
    assert {it["name"]: it["hashes"][0]["content"] for it in sharded["components"]} == {
        file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in (FIXTURES / "models/sharded").iterdir()
    }


def test_damaged_models_and_odd_names_are_listed(tmp_path, place, export):
    place('"\n\\\udcff.pt', b"")
    modelindex.crawl(tmp_path)
    [model] = export()["components"]
    assert properties(model)["status"] == "damaged" and model["name"].startswith('"\n')


def test_an_unread_folder_makes_it_incomplete(tmp_path, place, cli, export, bound_by_permissions):
    folder = place("closed/model.pt").parent
    folder.chmod(0)
    cli("crawl", tmp_path, **bound_by_permissions)
    folder.chmod(0o700)
    bom = export()
    assert (bom["components"], bom["compositions"]) == ([], [{"aggregate": "incomplete"}])
    modelindex.crawl(tmp_path)
    assert export()["compositions"] == []


def test_a_part_or_an_earlier_state(tmp_path, place, cli, export):
    for name in ("android/a.pt", "ios/b.pt"):
        place(name)
        modelindex.crawl(tmp_path)
    assert [it["name"] for it in export("--path", "*/ios/*")["components"]] == ["b.pt"]
    assert [it["name"] for it in export("--as-of", "1")["components"]] == ["a.pt"]
    assert "no model's path matches" in cli("export", "--path", "web/*", exit=2).stderr
