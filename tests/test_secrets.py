"""Tokens and passwords in a model reach no table and no output. All of these are made up."""

import json
import pickle
import shutil
import struct
from pathlib import Path

import duckdb
import modelindex
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from checking import FIXTURES, write
from modelindex.frameworks.process.messages import cause_of
from modelindex.warehouse.masks import VERSION_1_MASKS

pytestmark = pytest.mark.usefixtures("in_tmp_path")
HF, HEX = "hf_" + "aBcDeFgHiJkLmNoPq" * 2, "0123abcd" * 5

MASKED = [
    ("hf_token", "hunter2", "***"),
    ("ss_wandb_api_key", HEX, "***"),
    ("token", "hunter2", "***"),
    ("DB_PASSWORD", "correct horse", "***"),
    ("pass", "hunter2", "***"),
    ("key", HEX, "***"),
    ("args", '{"key": "Zx8_kQ-19aaBBccDDeeFFgg"}', '{"key": "***"}'),
    ("args", f"lr: 1\nlogger:\n  key: {HEX}\n", "lr: 1\nlogger:\n  key: ***\n"),
    ("args", f'{{"user": "me", "pass": "a b", "key": "{HEX}"}}', '{"user": "me", "pass": "***", "key": "***"}'),
    ("args", f"run --pass abc --key {HEX} --lr 1", "run --pass *** --key *** --lr 1"),
    ("clientSecret", "x", "***"),
    *((key, "x", "***") for key in ("pwd", "civitai_key", "api_key2", "secret_value", "GITHUB_PAT", "api-token ")),
    ("env", '[{"name": "WANDB_API_KEY", "value": "a"}]', '[{"name": "WANDB_API_KEY", "value": "***"}]'),
    ("xml", "<user>me</user><password>a b</password>", "<user>me</user><password>***</password>"),
    ("acme_token", "k3j4h5g6f7", "***"),
    ("note", f"pushed with {HF}.", "pushed with ***."),
    ("note", "AKIA" + "EXAMPLE7" * 2 + " ghp_" + "a1B" * 12, "*** ***"),
    ("note", "sk-proj-" + "a1-B" * 9 + " eyJhbGciOiJub25lIn0.eyJhIjoxfQ.c2ln", "*** ***"),
    ("note", "-----BEGIN RSA PRIVATE KEY-----\nAAAA\n-----END RSA PRIVATE KEY----- é", "*** é"),
    ("args", '{"hub_token": "a \\"b", "lr": 0.1}', '{"hub_token": "***", "lr": 0.1}'),
    ("args", '{"password": 1234, "api_keys": ["a", "b"]}', '{"password": "***", "api_keys": "***"}'),
    ("args", r'{"env": "{\"WANDB_API_KEY\": \"a b\"}"}', r'{"env": "{\"WANDB_API_KEY\": \"***\"}"}'),
    ("args", "Namespace(token='abc', seed=1, password='é ü')", "Namespace(token='***', seed=1, password='***')"),
    ("args", '["--hf_token", "abc", "--token", "def"]', '["--hf_token", "***", "--token", "***"]'),
    ("args", "api_key: abc\nlr: 1", "api_key: ***\nlr: 1"),
    ("args", "HF_TOKEN=abc run --password a,b --token=c --lr 1", "HF_TOKEN=*** run --password *** --token=*** --lr 1"),
    ("args", f"wandb login {HEX}; curl -u me:pw x", "wandb login ***; curl -u me:*** x"),
    ("args", "Authorization: Basic bWU6cHc=", "Authorization: ***"),
    ("args", "AccountName=a;AccountKey=a+b/c==;Pwd=x", "AccountName=a;AccountKey=***;Pwd=***"),
    ("base", "from https://me:p@ss@example.org/m?sig=abc on", "from https://example.org/m on"),
    ("base", '["s3://ID:a/b@bucket/m"]', '["s3://bucket/m"]'),
]
KEPT = [
    ("bos_token", "<|begin_of_text|>"),
    ("pad_token", "extra_id_10"),
    ("instance_token", "watercolor"),
    ("tokenizer.ggml.eos_token_id", "128001"),
    ("tokenizer.ggml.add_bos_token", "true"),
    ("max_tokens", "4096"),
    ("ss_max_token_length", "225"),
    ("hub_token", "<HUB_TOKEN>"),
    ("use_auth_token", "False"),
    ("sshs_model_hash", HEX),
    ("cache_key", HEX),
    ("key", "encoder_hidden_states"),
    ("args", '{"key": "TransformerEncoderLayer"} sort.key=validation-accuracy-top1'),
    ("second_pass", "1"),
    ("args", '{"key": "featureextractor1.weight", "bypass": "x", "pass": true}'),
    ("args", 'PWD=/home/me {"name": "lr", "value": "1"} <mask_token>a</s>'),
    ("author", "the secretary"),
    ("name", "sk-learn-model-of-a-rather-long-and-plain-name"),
    ("args", '{"bos_token": "<s>", "token": "[CLS]", "hub_token": null, "max_tokens": 5, "secret": ""}'),
    ("args", "train --use_auth_token --lr 1 --eos_token </s> --num_experts_per_token=2 api_key=None"),
    ("args", "unexpected token: end"),
    ("planned_bytes", "token=12345678"),
    ("base", "http://example.org:8080/org/model@main"),
]
CASES = MASKED + [(key, value, value) for key, value in KEPT]


def safetensors(metadata):
    header = json.dumps({"__metadata__": metadata}).encode()
    return struct.pack("<Q", len(header)) + header


def gguf(metadata):
    def text(it):
        return struct.pack("<Q", len(it)) + it.encode()

    pairs = b"".join(text(key) + struct.pack("<I", 8) + text(value) for key, value in metadata.items())
    return b"GGUF" + struct.pack("<IQQ", 3, 0, len(metadata)) + pairs


def onnx(metadata):
    def field(number, content):
        return bytes([number << 3 | 2, len(content)]) + content

    pairs = (field(14, field(1, key.encode()) + field(2, value.encode())) for key, value in metadata.items())
    graph = b"\x0a\x0c\x0a\x01x\x12\x01y\x22\x04Relu\x12\x01g" + field(11, field(1, b"x"))
    return b"\x08\x06" + field(7, graph) + b"\x42\x02\x10\x0b" + b"".join(pairs)


@pytest.mark.parametrize(("key", "value", "shown"), CASES)
def test_the_scanner_and_duckdb_mask_alike(key, value, shown):
    assert [row.value for row in modelindex.inspect(safetensors({key: value})).metadata] == [shown]
    query = f"SELECT {VERSION_1_MASKS['metadata']['value']} FROM (VALUES (?, ?), (?, ?)) metadata(key, value)"
    assert duckdb.execute(query, [key, value, key, shown]).fetchall() == [(shown,), (shown,)]


def test_no_output_and_no_stored_row_has_a_secret(cli, scratch_warehouse):
    def save(version):
        secrets = {"hf_token": f"hunter{version}", "args": f'{{"password": "hunter{version}", "seed": {version}}}'}
        for encode in (safetensors, gguf, onnx):
            write(Path(f"m/a.{encode.__name__}"), encode(secrets))
        write(Path("m/a.pkl"), pickle.dumps({f"https://me:hunter{version}@example.org/{version}": np.ones(1)}))
        modelindex.crawl("m")

    save(1)
    shutil.copy("m/a.gguf", "old.gguf")
    save(22)
    outputs = [
        cli("inspect", "m/a.onnx", "--format", "json").stdout,
        cli("diff", "old.gguf", "m/a.gguf", exit=1).stdout,
        cli("query", "FROM differences").stdout,
    ]
    assert all("***" in text and "hunter" not in text for text in outputs)
    stored = stored_text(scratch_warehouse)
    assert ("hunter" in stored, stored.count("'***'"), "https://example.org/22" in stored) == (False, 6, True)


def test_a_frameworks_message_is_masked():
    assert cause_of(f"ValueError: bad config {{'api_key': 'abc'}} for {HF}").endswith("{'api_key': '***'} for ***")


def test_what_version_1_stored_is_masked_and_deleted(scratch_warehouse, sql, place):
    shutil.copytree(FIXTURES / "warehouses/1", scratch_warehouse, dirs_exist_ok=True)
    for table, column in [("metadata", "value"), ("verifications", "message"), ("tensors", "name")]:
        for part in scratch_warehouse.rglob(f"{table}.*parquet"):
            rows = pq.read_table(part, partitioning=None)
            texts = [
                f"a {HF}" if row.get("key", "root_class") == "root_class" else row[column] for row in rows.to_pylist()
            ]
            secrets = pa.array(texts, rows[column].type)
            pq.write_table(rows.set_column(rows.column_names.index(column), column, secrets), part)

    def shown():
        union = "SELECT value FROM stored.metadata UNION ALL SELECT message FROM stored.verifications"
        return sql(
            f"SELECT DISTINCT value FROM ({union} UNION ALL SELECT name FROM tensors) WHERE value LIKE 'a %'", as_of=1
        )

    assert (shown(), HF in stored_text(scratch_warehouse)) == ([("a ***",)], True)
    harmless = list(scratch_warehouse.rglob("operators.*parquet"))
    modelindex.crawl(place("new.pt"))
    stored = stored_text(scratch_warehouse)
    assert (shown(), "a ***" in stored, HF in stored) == ([("a ***",)], True, False)
    assert harmless and all(part.exists() for part in harmless)  # open connections still read them


def stored_text(warehouse):
    parts = warehouse.rglob("*.parquet")
    return "".join(str(pq.read_table(part, partitioning=None).to_pylist()) for part in parts)


def test_a_secret_that_version_1_had_compacted_away_is_deleted_too(scratch_warehouse, place):
    shutil.copytree(FIXTURES / "warehouses/1", scratch_warehouse, dirs_exist_ok=True)
    commits = scratch_warehouse / "commits"
    (commits / "00000019").mkdir(exist_ok=True)
    manifest = (commits / "00000021/manifest.json").read_text()
    (commits / "00000019/manifest.json").write_text(manifest.replace("00000020/metadata", "00000019/metadata"))
    rows = pq.read_table(commits / "00000020/metadata.0.parquet", partitioning=None)
    rows = rows.set_column(rows.column_names.index("value"), "value", [[HF] * len(rows)])
    pq.write_table(rows, commits / "00000019/metadata.0.parquet")
    for path in commits.rglob("*"):
        path.touch()  # so that none has waited out the grace period
    modelindex.crawl(place("new.pt"))
    assert HF not in stored_text(scratch_warehouse)
