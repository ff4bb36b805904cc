"""Object stores, against a real S3 server behind a proxy that counts requests and makes them fail."""

import io
import json
import os
import random
import shutil
import uuid
from pathlib import Path

import modelindex
import pytest
from fleets import FIXTURES, copy_fleet, rows_below, write_checkpoint
from modelindex.storage import cloud
from modelindex.storage.cloud import client, retries
from modelindex.storage.objects import ObjectFolder
from servers import KEY, REGION, SECRET, STALL, dask_cluster

pytestmark = [pytest.mark.services, pytest.mark.usefixtures("proxy")]

MODEL = FIXTURES / "torch/state_dict.pt"


@pytest.fixture
def prefix():
    return uuid.uuid4().hex


@pytest.fixture
def upload(s3, prefix):
    """Puts files below the test's own prefix, and gives that as a URL."""

    def put(files):
        s3.upload("models", {f"{prefix}/{key}": content for key, content in files.items()})
        return f"s3://models/{prefix}"

    return put


def files_of(folder):
    return {str(path.relative_to(folder)): path for path in folder.rglob("*") if path.is_file()}


def refusal(code):
    return f"<Error><Code>{code}</Code><AWSAccessKeyId>{KEY}</AWSAccessKeyId></Error>"


def is_listing(request):
    return "list-type" in request


@pytest.mark.parametrize("checksum", [False, True])
def test_a_bucket_gives_the_rows_of_the_folder(tmp_path, upload, checksum):
    folder = copy_fleet(tmp_path / "fleet")
    for kind in ("zip", "gztar"):
        shutil.make_archive(folder / "packed", kind, FIXTURES / "paddle")
    url = upload(files_of(folder))
    modelindex.crawl([folder, url], checksum=checksum)
    rows = rows_below(f"{folder}/")
    assert len(rows["artifacts"]) > 100
    assert rows_below(f"{url}/") == rows


def test_a_cluster_reads_a_bucket(tmp_path, upload):
    folder = copy_fleet(tmp_path / "fleet")
    url = upload(files_of(folder))
    with dask_cluster(tmp_path, workers=1) as cluster:
        modelindex.crawl([folder, url], scheduler=cluster.address)
    assert rows_below(f"{url}/") == rows_below(f"{folder}/")


def test_a_large_checkpoint_costs_its_two_ends(tmp_path, upload, proxy):
    weights = random.randbytes(100_000)
    url = upload({"big.pt": write_checkpoint(tmp_path / "big.pt", {f"layer{n}.weight": weights for n in range(1000)})})
    for is_read in (lambda: modelindex.crawl(url).ok, lambda: modelindex.inspect(f"{url}/big.pt").tensor_count == 1000):
        proxy.reset()
        assert is_read()
        assert len(proxy.requests) <= 4
        assert proxy.bytes <= 1_000_000


def test_a_large_archive_costs_its_directory_and_its_model(tmp_path, upload, proxy):
    folder = tmp_path / "images"
    shutil.copytree(FIXTURES / "paddle/mlp", folder)
    for number in range(2000):
        (folder / f"{number}.jpg").write_bytes(random.randbytes(10_000))
    assert modelindex.crawl(upload({"set.zip": Path(shutil.make_archive(folder, "zip", folder))})).ok == 1
    assert proxy.bytes < 2_000_000


def test_an_unchanged_bucket_costs_only_its_listing(upload, proxy):
    url = upload(files_of(FIXTURES / "paddle"))
    first = modelindex.crawl(url)
    proxy.reset()
    assert modelindex.crawl(url).unchanged == first.models > 0
    assert list(map(is_listing, proxy.requests)) == [True]


def test_changes_are_found_by_etag(s3, upload, prefix, sql):
    def checkpoint():
        return write_checkpoint(io.BytesIO(), {"w": random.randbytes(40)}).getvalue()

    url = upload({name: checkpoint() for name in ("same.pt", "changed.pt", "gone.pt")})
    modelindex.crawl(url)
    upload({"changed.pt": checkpoint(), "new.pt": MODEL})
    s3.bucket("models").delete(f"{prefix}/gone.pt")
    assert modelindex.crawl(url).files_read == 2
    assert dict(sql("SELECT parse_filename(path), change FROM changes WHERE crawl_id = 2")) == {
        "changed.pt": "modified",
        "gone.pt": "removed",
        "new.pt": "added",
    }


def test_a_moved_object_is_known_by_its_etag(s3, upload, prefix, sql):
    url = upload({"old/a.pt": MODEL})
    modelindex.crawl(url, checksum=True)
    upload({"new/b.pt": MODEL})
    s3.bucket("models").delete(f"{prefix}/old/a.pt")
    assert modelindex.crawl(url, checksum=False).moved == 1
    assert sql("SELECT path FROM artifacts WHERE sha256 IS NOT NULL") == [(f"{url}/new/b.pt",)]


def test_many_objects_are_in_flight_with_one_job(upload, proxy):
    url, proxy.latency = upload({f"{number}.pt": MODEL for number in range(100)}), 0.3
    assert modelindex.crawl(url, jobs=1).ok == 100
    assert proxy.most_in_flight >= 16
    assert len(proxy.requests) == 101


def test_a_listing_that_fails_halfway_removes_nothing(upload, proxy, cli, sql):
    url = upload({"z.pt": MODEL} | {f"{number}.txt": b"" for number in range(1001)})
    cli("crawl", url)
    proxy.answer = lambda line: "continuation-token" in line and (403, refusal("AccessDenied"))
    message = cli("crawl", url, exit=2).stderr
    assert f"cannot list {url}: the store answers 403 AccessDenied" in message
    assert KEY not in message
    assert sql("SELECT count(*) FROM artifacts") == [(1,)]


def test_a_prefix_that_is_gone_stops_the_crawl_until_it_is_forgotten(s3, upload, prefix, cli, sql):
    url = upload({"m.pt": MODEL})
    cli("crawl", f"{url}/")
    s3.bucket("models").delete(f"{prefix}/m.pt")
    assert f"modelindex forget {url}" in cli("crawl", url, exit=2).stderr
    assert sql("SELECT count(*) FROM artifacts") == [(1,)]
    cli("forget", url)
    assert sql("SELECT count(*) FROM artifacts") == [(0,)]


def test_a_busy_server_is_waited_for(upload, proxy, monkeypatch):
    monkeypatch.setattr(retries, "LONGEST_PAUSE", 0.01)
    url = upload({"m.pt": MODEL})
    proxy.answer = lambda line: proxy.requests.count(line) <= 20 and (503, refusal("SlowDown"))
    assert modelindex.crawl(url).ok == 1
    assert len(proxy.requests) == 42


@pytest.mark.parametrize("denied", [".pdmodel", ".pdiparams"])
def test_what_could_not_be_read_is_tried_by_the_next_crawl(upload, proxy, sql, denied):
    url = upload(files_of(FIXTURES / "paddle/mlp"))
    proxy.answer = lambda line: line.startswith("GET") and line.endswith(denied) and (403, refusal("AccessDenied"))
    assert modelindex.crawl(url).unreadable == 1
    assert "403 AccessDenied" in sql("SELECT error FROM artifacts")[0][0]
    proxy.answer = lambda line: None
    assert modelindex.crawl(url).ok == 1


def test_an_archived_object_is_skipped_and_not_asked_for_again(upload, proxy, sql):
    url = upload({"cold.pt": MODEL, "warm.pt": MODEL})
    proxy.answer = lambda line: line.endswith("cold.pt") and (403, refusal("InvalidObjectState"))
    done = modelindex.crawl(url)
    assert (done.models, done.skipped) == (1, 1)
    assert "archival storage" in sql("SELECT note FROM files WHERE role = 'skipped'")[0][0]
    assert modelindex.crawl(url).files_read == 0
    proxy.answer = lambda line: None
    assert modelindex.crawl(url, full=True).ok == 2


def test_an_object_that_is_replaced_while_it_is_read_is_unreadable(s3, upload, prefix, proxy):
    old, new = (write_checkpoint(io.BytesIO(), {"w": random.randbytes(1 << 20)}).getvalue() for _ in range(2))
    url = upload({"m.pt": old})
    proxy.answer = lambda line: len(proxy.requests) == 3 and upload({"m.pt": new}) and None
    assert modelindex.crawl(url).unreadable == 1
    assert modelindex.crawl(url).ok == 1


def test_a_decoder_that_dies_among_many_costs_one_object(upload, place, sql, monkeypatch):
    hook = "import os\nfrom modelindex.inspection import reading\nreal = reading.decode\n"
    hook += "reading.decode = lambda file, facts: os.abort() if file.name == '5.pte' else real(file, facts)\n"
    monkeypatch.syspath_prepend(place("hook/sitecustomize.py", hook.encode()).parent)
    program = FIXTURES / "executorch/conv.pte"
    assert modelindex.crawl(upload({f"{number}.pte": program for number in range(200)}), jobs=1).ok == 199
    assert sql("SELECT parse_filename(path) FROM artifacts WHERE status = 'unreadable'") == [("5.pte",)]


def test_any_key_can_be_inspected_by_its_path_in_the_tables(upload, sql):
    names = ["a b.pt", "modèle.pt", "50%25.pt", "a+b#c.pt", "what?.pt", "at@v1:2.pt", "wow!/m.pt"]
    assert modelindex.crawl(upload(dict.fromkeys(names, MODEL))).ok == len(names)
    for path, file_id, modified in sql("SELECT path, file_id, modified_at FROM artifacts"):
        model = modelindex.inspect(path)
        assert (model.path, model.status, model.file_id, model.modified_at) == (path, "ok", file_id, modified)


def test_roots_match_whole_names_and_take_excludes(upload, sql):
    url = upload({"v1/m.pt": MODEL, "v1/tmp/m.pt": MODEL, "v10/m.pt": MODEL, "one.pt": MODEL})
    modelindex.crawl([f"{url}/v1", f"{url}/one.pt"], exclude="tmp")
    assert sql("SELECT path FROM artifacts ORDER BY path") == [(f"{url}/one.pt",), (f"{url}/v1/m.pt",)]


def test_no_url_keeps_its_secrets(tmp_path, upload, cli, scratch_warehouse):
    shutil.make_archive(tmp_path / "a", "zip", MODEL.parent, MODEL.name)
    url = upload({"m.pt": MODEL, "a.zip": tmp_path / "a.zip", "notes.txt": b"notes"})

    def secret(path):
        return f"{url.replace('//', '//hidden:hid/den@')}{path}?signature=hidden"

    done = [cli("crawl", secret("")), cli("check", secret(""), "--fail-on", "error"), cli("forget", secret(""))]
    for command in (["inspect"], ["show-pickle"], ["diff", MODEL], ["graph", "-o", tmp_path / "out.dot"]):
        done += [cli(*command, secret(path)) for path in ("/m.pt", f"/a.zip!/{MODEL.name}")]
        done += [cli(*command, secret(path), exit=2) for path in ("/missing.pt", "/notes.txt")]
    done += [cli(command, secret("/missing"), exit=2) for command in ("crawl", "forget", "check")]
    assert [run.args for run in done if "hid" in run.stdout + run.stderr] == []
    written = [tmp_path / "out.dot", *files_of(scratch_warehouse).values()]
    assert [path for path in written if b"hidden" in path.read_bytes()] == []


def test_wrong_keys_and_a_wrong_bucket_are_named(upload, cli):
    url = upload({"m.pt": MODEL})
    wrong = os.environ | {"AWS_SECRET_ACCESS_KEY": "wrong"}
    assert "check the credentials" in cli("crawl", url, env=wrong, exit=2).stderr
    assert "no such bucket" in cli("crawl", "s3://missing/models", exit=2).stderr


def test_keys_come_from_a_profile(upload, place, cli):
    url = upload({"m.pt": MODEL})
    keys = f"[team]\naws_access_key_id = {KEY}\naws_secret_access_key = {SECRET}\n"
    environment = {name: value for name, value in os.environ.items() if "ACCESS_KEY" not in name} | {
        "AWS_PROFILE": "team",
        "AWS_SHARED_CREDENTIALS_FILE": str(place("credentials", keys.encode())),
        "AWS_CONFIG_FILE": str(place("config", f"[profile team]\nregion = {REGION}\n".encode())),
    }
    assert json.loads(cli("crawl", url, "--format", "json", env=environment).stdout)["ok"] == 1


def test_google_cloud_storage(s3, proxy, monkeypatch):
    """Its XML interface is S3's, so the same server stands in."""
    s3.upload("public", {f"mlp/{key}": path for key, path in files_of(FIXTURES / "paddle/mlp").items()})
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", proxy.url)
    assert cloud.connect("gs://public").url == f"{proxy.url}/public"  # before any request is made
    assert modelindex.crawl("gs://public/mlp").ok == 1


def test_a_bad_second_page_removes_nothing(upload, proxy, sql, monkeypatch):
    monkeypatch.setattr(retries, "FIRST_PAUSE", 0)
    url = upload({"z.pt": MODEL} | {f"{number}.txt": b"" for number in range(1001)})
    assert modelindex.crawl(url).files == 1002
    proxy.answer = lambda line: "continuation-token" in line and (200, refusal("InternalError"))
    with pytest.raises(modelindex.UnreadableError, match="InternalError"):
        modelindex.crawl(url)
    assert sql("SELECT count(*), max(crawl_id) FROM crawls") == [(1, 1)]


def test_a_store_that_stalls_is_given_up_on(upload, proxy, sql, monkeypatch):
    url = upload({f"{number}.pt": MODEL for number in range(300)})
    modelindex.crawl(url)
    monkeypatch.setattr(client, "READ_TIMEOUT", 0.5)
    monkeypatch.setattr(retries, "SECONDS", 1)
    proxy.reset()
    proxy.answer = lambda line: not is_listing(line) and STALL
    with pytest.raises(modelindex.UnreadableError, match=r"gave up on s3://models.*does not answer in time"):
        modelindex.crawl(url, full=True, jobs=1)
    assert len(set(proxy.requests)) < 150
    assert sql("SELECT status, count(*) FROM artifacts GROUP BY ALL") == [("ok", 300)]


@pytest.mark.parametrize("denied", ["HEAD", ".info"])
def test_a_denied_companion_that_is_optional_fails_no_model(upload, proxy, denied):
    """Without the right to list, S3 answers 403 for a key that is missing."""
    files = files_of(FIXTURES / "paddle/mlp")
    url = upload(files)
    program = next(name for name in files if name.endswith(".pdmodel"))
    has_no_object = lambda line: line.rpartition("/")[2] not in files  # noqa: E731
    is_denied = has_no_object if denied == "HEAD" else lambda line: line.endswith(denied)
    proxy.answer = lambda line: is_denied(line) and (403, refusal("AccessDenied"))
    assert modelindex.inspect(f"{url}/{program}").status == "ok"
    assert any(map(is_denied, proxy.requests))


def test_a_denied_companion_that_is_needed_is_not_called_missing(upload, proxy):
    files = files_of(FIXTURES / "paddle/mlp")
    url, program = upload(files), next(name for name in files if name.endswith(".pdmodel"))
    proxy.answer = lambda line: not line.endswith(program) and (403, refusal("AccessDenied"))
    with pytest.raises(modelindex.UnreadableError, match="403"):
        modelindex.inspect(f"{url}/{program}")


@pytest.mark.parametrize(("kept", "asks_again"), [(1000, False), (2, True)])
def test_companions_are_known_from_the_listing_of_the_crawl(upload, proxy, sql, monkeypatch, kept, asks_again):
    monkeypatch.setattr("modelindex.crawler.roots._MOST_OBJECTS_KEPT", kept)
    files = files_of(FIXTURES / "paddle/mlp")
    url = upload({f"{copy}/{name}": path for copy in "abc" for name, path in files.items()})
    proxy.reset()
    modelindex.crawl(url)
    assert sql("SELECT DISTINCT status FROM artifacts") == [("ok",)]
    questions = [line for line in proxy.requests if is_listing(line) or line.startswith("HEAD")]
    assert (len(questions) > 1) == asks_again


def test_a_paddle_folder_or_prefix_in_a_bucket_stands_for_its_model(upload):
    files = {f"mlp/{path.name}": path for path in (FIXTURES / "paddle/mlp").iterdir()}
    url = upload(files)
    program = next(f"{url}/{name}" for name in files if name.endswith(".pdmodel"))
    for given in (f"{url}/mlp/", program.removesuffix(".pdmodel")):
        model = modelindex.inspect(given)
        assert (model.path, model.status) == (program, "ok")


def test_a_companion_is_fetched_once_and_needs_no_question_from_the_decoder(upload, proxy, monkeypatch):
    files = {f"{copy}/{name}": path for copy in "abc" for name, path in files_of(FIXTURES / "paddle/mlp").items()}
    url, proxy.latency, questions = upload(files), 0.3, []
    monkeypatch.setattr(ObjectFolder, "_open", lambda _, name: questions.append(name))
    assert modelindex.crawl(url, jobs=1).ok == 3
    assert (len(proxy.requests), questions) == (1 + len(files), [])


def test_a_model_with_a_file_for_each_variable_fetches_them_together(upload, proxy):
    files = files_of(FIXTURES / "paddle/separate_pir")
    url, proxy.latency = upload(files), 0.1
    assert modelindex.inspect(f"{url}/__model__.json").tensor_count == len(files) - 1
    assert proxy.most_in_flight >= len(files) - 3
    assert sum(line.startswith("HEAD") for line in proxy.requests) <= 3
    assert sum(line.startswith("GET") and not is_listing(line) for line in proxy.requests) == len(files)
