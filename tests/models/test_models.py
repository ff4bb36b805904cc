"""`models` and `model_files`, on folders that the real libraries wrote."""

import getpass
import json
import os
import pickle
import shutil
import subprocess
from collections import OrderedDict
from pathlib import Path
from unittest import mock

import modelindex
import pytest
from checking import FIXTURES, copy, found, write
from servers import HOST, client_environment, seaweedfs

MODELS = FIXTURES / "models"
ANSWERS = json.loads((MODELS / "answers.json").read_text())
BLOB = next(name for name in ANSWERS if name.startswith("ollama/"))


def rows(connection, root, columns, table="models"):
    key = "model" if table == "models" else "path"
    got = connection.execute(f"SELECT {key}, {columns} FROM {table}").fetchall()
    assert len(got) == len({row[0] for row in got})
    return {row[0].removeprefix(f"{root}/"): row[1] if len(row) == 2 else row[1:] for row in got}


def crawled(root, columns, table="models", warehouse=None, inside=""):
    modelindex.crawl(root, warehouse)
    with modelindex.connect(warehouse) as connection:
        return rows(connection, f"{root}{inside}", columns, table)


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    warehouse = tmp_path_factory.mktemp("warehouse")
    modelindex.crawl(MODELS, warehouse)
    with modelindex.connect(warehouse) as connection:
        yield lambda *query: rows(connection, MODELS, *query)


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_each_model_has_one_row_with_its_librarys_count(fleet):
    assert fleet("parameter_count") == ANSWERS
    assert set(fleet("status, owner").values()) == {("ok", MODELS.owner())}


def test_layouts_and_names(fleet):
    assert fleet("layout, name, architecture") == {
        "accelerate/step_7": ("accelerate", "accelerate/step_7", None),
        "adapter": ("peft", "adapter", "LORA"),
        "distributed": ("distributed", "distributed", None),
        "formats": ("transformers", "formats", "LlamaForCausalLM"),
        "loose/ema.pth": ("file", "ema.pth", None),
        "loose/lightning.ckpt": ("file", "lightning.ckpt", None),
        "loose/module.pt": ("file", "module.pt", "Sequential"),
        "mlflow": ("mlflow", "mlflow", "LogisticRegression"),
        BLOB: ("ollama", "chat:latest", "llama"),
        "pipeline": ("diffusers", "pipeline", "LDMPipeline"),
        "run": ("transformers", "run", "LlamaForCausalLM"),
        "run/checkpoint-2": ("trainer", "run/checkpoint-2", "LlamaForCausalLM"),
        "sentences": ("sentence-transformers", "sentences", "BertModel"),
        "sharded": ("transformers", "sharded", "LlamaForCausalLM"),
        "triton/ranker/1": ("triton", "ranker/1", "Identity"),
    }


def test_progress_and_the_configured_learning_rate(fleet):
    assert {model: facts for model, facts in fleet("epoch, step, learning_rate").items() if any(facts)} == {
        "accelerate/step_7": (None, 7, 0.002),
        "distributed": (None, 5, 0.002),
        "loose/ema.pth": (4, None, 0.05),
        "loose/lightning.ckpt": (0, 3, 0.01),
        "loose/module.pt": (None, None, 0.002),
        "run": (2, 2, 3e-4),
        "run/checkpoint-2": (2, 2, 3e-4),
    }


def test_base_model_and_licence(fleet):
    got = fleet("base_model, license")
    assert (got["sharded"], got["adapter"]) == (("example/base", "mit"), ("example/base", None))


@pytest.mark.parametrize(
    "card",
    [
        "\ufeff---\r\nlicense: 'mit'  # see LICENSE\r\nbase_model: [a/b, c/d]\r\n---\r\n",
        '---\nbase_model:\n  - "a/b"\nlicense: other\nlicense_name: mit\n---\nlicense: gpl\n',
    ],
)
def test_model_cards_as_people_write_them(tmp_path, card):
    write(copy("models/formats", tmp_path / "a") / "README.md", card)
    assert crawled(tmp_path, "base_model, license") == {"a": ("a/b", "mit")}


def test_several_formats_count_once_and_all_take_space(fleet):
    got = fleet("format, dtype, weight_bytes, size_bytes")
    size = sum(file.stat().st_size for file in (MODELS / "formats").iterdir())
    assert got["formats"] == ("safetensors", "float32", 4 * ANSWERS["formats"], size)


def test_parts(fleet):
    parts = fleet("part", "model_files")
    assert {Path(path).name: part for path, part in parts.items() if path.startswith("run/checkpoint-2")} == {
        "model.safetensors": "weights",
        "config.json": "config",
        "generation_config.json": "config",
        **dict.fromkeys(
            ["optimizer.pt", "scheduler.pt", "rng_state.pth", "training_args.bin", "trainer_state.json"],
            "training_state",
        ),
    }
    assert parts["sentences/tokenizer.json"] == "tokenizer"
    assert parts["sharded/model.safetensors.index.json"] == "config"
    assert parts["distributed/.metadata"] == parts["distributed/__0_0.distcp"] == "weights"
    assert fleet("model", "model_files")["loose/module.optim.pt"] == str(MODELS / "loose/module.pt")


def test_training_state_and_data_are_known_under_any_name(tmp_path):
    state = [path for path in (MODELS / "run/checkpoint-2").iterdir() if path.suffix in (".pt", ".pth", ".bin")]
    for number, path in enumerate([*state, *(MODELS / "data").iterdir()]):
        shutil.copy(path, tmp_path / f"{number}{path.suffix}")
    kinds = crawled(tmp_path, "kind", "artifacts")
    assert [kinds[name] for name in sorted(kinds)] == ["training_state"] * 4 + ["data"] * 5
    assert crawled(tmp_path, "name") == {}
    assert any("pandas" in finding.message for finding in modelindex.check(rules="unexpected-import").findings)


def test_a_state_dict_with_no_tensors_is_a_model(tmp_path):
    write(tmp_path / "a.pkl", pickle.dumps(state_dict := OrderedDict()))
    state_dict._metadata = {}
    write(tmp_path / "b.pkl", pickle.dumps(state_dict))
    assert crawled(tmp_path, "kind", "artifacts") == {"a.pkl": "data", "b.pkl": "model"}


@pytest.mark.parametrize(
    ("name", "kind"), [("cluster._kmeans.MiniBatchKMeans", "model"), ("preprocessing._label.LabelEncoder", "data")]
)
def test_an_estimator_is_a_model_whatever_its_name(tmp_path, name, kind):
    module, _, name = name.rpartition(".")
    content = b"\x80\x02c" + f"sklearn.{module}\n{name}\n".encode() + b")\x81."
    assert modelindex.inspect(write(tmp_path / "a.pkl", content)).kind == kind


def test_roles(sql):
    modelindex.crawl(MODELS / "loose/ema.pth")
    roles = dict(sql("SELECT name, role FROM tensors"))
    names = "state_dict.1.weight state_dict.1.running_var state_dict_ema.1.weight optimizer.state.0.exp_avg best_loss"
    assert [roles[name] for name in names.split()] == ["parameter", "buffer", "ema", "optimizer", "other"]
    assert "private" not in str(sql("FROM artifacts") + sql("FROM metadata"))


def test_other_models_in_a_models_folder_stay_their_own(tmp_path):
    copy("models/formats", tmp_path / "a")
    copy("models/loose/ema.pth", tmp_path / "a/experiment.pth")
    copy("models/sharded", tmp_path / "a/merged")
    copy("models/formats", tmp_path / "a/original")
    copy("models/pipeline", tmp_path / "b")
    copy("models/accelerate/step_7", tmp_path / "b/checkpoint-7")
    copy("models/pipeline/unet", tmp_path / "b/checkpoint-7/unet")
    copy("models/pipeline/unet", tmp_path / "b/checkpoint-7/unet_ema")
    (tmp_path / "b/checkpoint-7/model.safetensors").unlink()
    got = crawled(tmp_path, "parameter_count")
    assert set(got) == {"a", "a/experiment.pth", "a/merged", "b", "b/checkpoint-7"}
    assert (got["a"], got["b"]) == (ANSWERS["formats"], ANSWERS["pipeline"])
    assert [got["b/checkpoint-7"]] == list(
        crawled(tmp_path / "b/unet", "model_parameter_count", "artifacts", tmp_path / "w").values()
    )


def test_the_ranks_of_deepspeed_and_megatron_are_one_model(tmp_path):
    for rank in "00", "01":
        copy("models/loose/ema.pth", tmp_path / f"iter_9/mp_rank_{rank}/model_optim_rng.pt")
        copy("models/loose/ema.pth", tmp_path / f"global_step9/mp_rank_{rank}_model_states.pt")
    both = ("distributed", 2 * ANSWERS["loose/ema.pth"])
    assert crawled(tmp_path, "layout, parameter_count") == {"iter_9": both, "global_step9": both}


def test_shards_with_no_config_are_one_model(tmp_path):
    for shard in (MODELS / "sharded").glob("*.safetensors"):
        shutil.copy(shard, tmp_path)
    assert crawled(tmp_path, "parameter_count") == {"model-00001-of-00003.safetensors": ANSWERS["sharded"]}


def test_a_hub_cache_counts_each_blob_once(tmp_path, sql):
    repository = tmp_path / "models--example--tiny"
    snapshot = repository / "snapshots/abc"
    snapshot.mkdir(parents=True)
    for number, file in enumerate((MODELS / "sharded").iterdir()):
        write(repository / f"blobs/{number}", file.read_bytes())
        (snapshot / file.name).symlink_to(f"../../blobs/{number}")
    copy("models/sharded/config.json", tmp_path / "models--example--config-only/snapshots/def/config.json")
    size = sum(blob.stat().st_size for blob in (repository / "blobs").iterdir())
    assert crawled(tmp_path, "name, status, license, size_bytes") == {
        "models--example--tiny/snapshots/abc": ("example/tiny", "ok", "mit", size)
    }
    assert sql("SELECT path FROM model_files WHERE contains(path, '/blobs/')") == []


def test_a_hub_cache_that_was_copied_without_its_symlinks_has_each_model_once(tmp_path):
    for name in ("blobs/1f", "snapshots/abc/model.safetensors"):
        copy("models/formats/model.safetensors", tmp_path / "models--example--tiny" / name)
    assert list(crawled(tmp_path, "name, status").values()) == [("example/tiny", "ok")]


@pytest.mark.parametrize(
    ("name", "content", "error"),
    [
        ("tokenizer.json", '{"model": {"vocab": {"a": 1, "b', "tokenizer.json is truncated"),
        ("tokenizer.json", "", "tokenizer.json is truncated"),
        ("tokenizer.json", "version https://git-lfs.github.com/spec/v1\nsize 1\n", "tokenizer.json is a Git LFS"),
        ("1_Pooling/config.json", None, "its module 1_Pooling has no config.json"),
    ],
)
def test_a_model_needs_its_tokenizer_and_modules(tmp_path, name, content, error):
    file = shutil.copytree(MODELS / "sentences", tmp_path / "m") / name
    file.unlink() if content is None else file.write_text(content)
    ((status, cause),) = crawled(tmp_path, "status, error").values()
    assert (status, cause[: len(error)]) == ("incomplete", error)


def test_files_that_no_loader_needs_and_linked_folders_are_not_missed(tmp_path):
    for name, part in (("sentences", "1_Pooling"), ("pipeline", "unet")):
        folder = shutil.copytree(MODELS / name, tmp_path / "root" / name)
        (folder / part).symlink_to((folder / part).rename(tmp_path / part))
    write(tmp_path / "root/sentences/vocab.json", "")
    write(tmp_path / "root/sentences/data/tokenizer.json", "a,b")
    assert crawled(tmp_path / "root", "error") == {"sentences": None, "pipeline": None}


def test_a_blob_that_no_snapshot_names_is_a_model_whatever_its_size(tmp_path):
    cache = tmp_path / "models--example--tiny"
    for name in ("1f", "2e"):
        copy("models/formats/model.safetensors", cache / "blobs" / name)
    (cache / "snapshots/abc").mkdir(parents=True)
    (cache / "snapshots/abc/model.safetensors").symlink_to("../../blobs/1f")
    assert set(crawled(cache, "status")) == {"snapshots/abc", "blobs/2e"}


def test_an_interrupted_download_is_incomplete(tmp_path):
    for name in ("stopped", "resumed"):
        copy("models/formats/config.json", tmp_path / f"models--a--{name}/snapshots/abc/config.json")
        write(tmp_path / f"models--a--{name}/blobs/1f.0a1b2c3d.incomplete", b"start")
    copy("models/formats/model.safetensors", tmp_path / "models--a--resumed/snapshots/abc/model.safetensors")
    assert sorted(crawled(tmp_path, "name, status, error").values()) == [
        ("a/resumed", "ok", None),
        ("a/stopped", "incomplete", "its download did not finish, and it has no weights"),
    ]


def test_a_loose_file_in_a_hub_cache_is_named_after_its_repository(tmp_path):
    for folder in ("models--example--voices/snapshots/abc/en", "run/snapshots/abc"):
        copy("torch/state_dict.pt", tmp_path / folder / "amy.pt")
    assert sorted(crawled(tmp_path, "name, layout").values()) == [
        ("amy.pt", "file"),
        ("example/voices/en/amy.pt", "file"),
    ]


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_an_archive_has_the_models_of_its_folder(fleet, tmp_path, kind):
    archive = shutil.make_archive(tmp_path / "all", kind, MODELS)
    columns = "layout, status, architecture, parameter_count, size_bytes, epoch, step, learning_rate, license"
    assert crawled(archive, columns, inside="!") == fleet(columns)


def test_an_archive_of_one_models_files_is_that_model(tmp_path):
    shutil.make_archive(tmp_path / "tiny", "gztar", MODELS / "pipeline")
    assert crawled(tmp_path, "name, parameter_count, owner") == {
        "tiny.tar.gz": ("tiny.tar.gz", ANSWERS["pipeline"], getpass.getuser())
    }


@pytest.mark.services
def test_a_bucket_has_the_models_of_its_folder(fleet, tmp_path):
    columns = "layout, status, architecture, parameter_count, size_bytes, epoch, step, learning_rate, license"
    with seaweedfs(os.environ["WEED"], tmp_path) as s3:
        s3.upload("models", {str(path.relative_to(MODELS)): path for path in MODELS.rglob("*") if path.is_file()})
        with mock.patch.dict(os.environ, client_environment(f"http://{HOST}:{s3.port}"), clear=True):
            assert crawled("s3://models", columns) == fleet(columns)


def test_a_warehouse_of_format_1_has_models(scratch_warehouse, sql):
    shutil.copytree(FIXTURES / "warehouses/1", scratch_warehouse, dirs_exist_ok=True)
    models = sql("SELECT model, parameter_count FROM models ORDER BY ALL")
    assert models == sql("SELECT path, parameter_count FROM artifacts ORDER BY ALL") != []
    assert sql("SELECT path FROM model_files WHERE path LIKE '%.pdiparams' AND part = 'weights'")


def test_step_by_step_equals_a_fresh_crawl_and_the_past_stays(tmp_path):
    root, states = copy("models/run", tmp_path / "run"), []
    for number, change in enumerate(
        [
            lambda: None,
            lambda: edit(root / "checkpoint-2/trainer_state.json", global_step=9),
            lambda: (root / "config.json").unlink(),
            lambda: (root / "checkpoint-2").rename(root / "checkpoint-9"),
        ]
    ):
        change()
        states.append(crawled(root, "*"))
        assert states[-1] == crawled(root, "*", warehouse=tmp_path / str(number))
        assert states[-1] not in states[:-1]
    with modelindex.connect(as_of=2) as connection:
        assert rows(connection, root, "*") == states[1]


FAULTS = {
    "sharded: its shard model-00002": lambda at: (at / "model-00002-of-00003.safetensors").unlink(),
    "sharded: its shards have no index": lambda at: (at / "model.safetensors.index.json").unlink(),
    "sharded: config.json is missing": lambda at: (at / "config.json").unlink(),
    "sharded: config.json is truncated": lambda at: write(at / "config.json", (at / "config.json").read_bytes()[:90]),
    "sharded: config.json is not valid JSON": lambda at: write(at / "config.json", "<html>"),
    "sharded: gives 3 layers": lambda at: edit(at / "config.json", num_hidden_layers=3),
    "formats: gives 1 layers": lambda at: edit(at / "config.json", num_hidden_layers=1),
    "formats: a vocabulary of 13": lambda at: edit(at / "config.json", vocab_size=13),
    "run/checkpoint-2: it has no weights": lambda at: (at / "model.safetensors").unlink(),
    "accelerate/step_7: it has no weights": lambda at: (at / "model.safetensors").unlink(),
    "adapter: it has no weights": lambda at: (at / "adapter_model.safetensors").unlink(),
    "adapter: adapter_config.json is missing": lambda at: (at / "adapter_config.json").unlink(),
    "pipeline: component unet has no weights": lambda at: shutil.rmtree(at / "unet"),
    "pipeline: component unet has no config": lambda at: (at / "unet/config.json").unlink(),
    "pipeline: unet: config.json is truncated": lambda at: write(at / "unet/config.json", ""),
    "mlflow: model.pkl is missing": lambda at: (at / "model.pkl").unlink(),
}


def test_each_incomplete_model_is_one_finding(tmp_path):
    copy("models", tmp_path / "sound")
    wanted = {}
    for number, (fault, spoil) in enumerate(FAULTS.items()):
        fixture, _, wanted[str(tmp_path / str(number))] = fault.partition(": ")
        spoil(copy(f"models/{fixture}", tmp_path / str(number)))
    findings = modelindex.check(tmp_path, rules=["incomplete", "damaged"]).findings
    assert sorted((finding.rule, finding.path) for finding in findings) == [("incomplete", it) for it in sorted(wanted)]
    assert [finding.message for finding in findings if wanted[finding.path] not in finding.message] == []


def test_what_is_not_incomplete(tmp_path):
    config = copy("models/formats", tmp_path / "odd") / "config.json"
    edit(config, time_step_limit=[0, float("inf")])
    write(config, b"\xef\xbb\xbf" + config.read_bytes().replace(b", ", b",\r\n"))
    copy("models/loose/ema.pth", write(tmp_path / "app/config.json", "// comment\n{").with_name("ema.pth"))
    copy("models/formats/model.safetensors", tmp_path / "bare/model.safetensors")
    copy("models/run/trainer_state.json", tmp_path / "output/trainer_state.json")
    padded = copy("models/formats", tmp_path / "padded") / "config.json"
    edit(padded, architectures=["MllamaForCausalLM"], vocab_size=json.loads(padded.read_text())["vocab_size"] - 8)
    sound = "odd", "padded", "app/ema.pth", "bare/model.safetensors"
    assert crawled(tmp_path, "status") == dict.fromkeys(sound, "ok")
    assert modelindex.check(MODELS / "adapter/adapter_model.safetensors", rules="incomplete").findings == []


def test_a_checkpoint_that_is_being_written_is_spared(tmp_path):
    (copy("models/run/checkpoint-2", tmp_path / "fleet/checkpoint-2") / "model.safetensors").unlink()
    write(tmp_path / "fleet/checkpoint-2/config.json", "{}")
    modelindex.crawl(tmp_path / "fleet")
    result = modelindex.check(rules="incomplete", config=write(tmp_path / "policy.toml", 'grace-period = "1h"'))
    assert (result.findings, result.summary.spared) == ([], 1)


def test_a_target_sets_the_severity_of_a_folder(tmp_path):
    (copy("models/adapter", tmp_path / "runs/a") / "adapter_config.json").unlink()
    policy = '[[targets]]\nname = "runs"\npaths = ["runs/**"]\nseverity = { incomplete = "note" }'
    assert found("incomplete", tmp_path, config=write(tmp_path / "policy.toml", policy)) == [("a", "note")]


DOWNLOAD = """
import json, sys, transformers
counts = {}
for name in sys.argv[1:]:
    (architecture,) = transformers.AutoConfig.from_pretrained(name).architectures
    model = getattr(transformers, architecture).from_pretrained(name)
    counts[name] = [architecture, sum(p.numel() for p in model.parameters())]
print(json.dumps(counts))
"""


@pytest.mark.frameworks
def test_a_real_cache_agrees_with_transformers_and_du(framework_python, tmp_path, monkeypatch, sql):
    names = [
        "sentence-transformers/all-MiniLM-L6-v2", "distilbert/distilgpt2", "microsoft/resnet-50", "openai/whisper-tiny",
    ]  # fmt: skip
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    counts = json.loads(subprocess.check_output([framework_python, "-c", DOWNLOAD, *names]))
    modelindex.crawl(tmp_path)
    got = sql("SELECT name, architecture, parameter_count, status, model, size_bytes FROM models")
    assert sorted(row[:4] for row in got) == sorted((name, *facts, "ok") for name, facts in counts.items())
    for *_, folder, size in got:
        du = subprocess.check_output(["du", "--bytes", "--dereference", "--total", *Path(folder).iterdir()])
        assert size == int(du.split()[-2])
