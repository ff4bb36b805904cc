"""Models inside zips and tars."""

import gzip
import io
import json
import os
import random
import shutil
import tarfile
import threading
import zipfile

import modelindex
import pytest
from fleets import FIXTURES, copy_fleet, rows_below, write_checkpoint
from modelindex._native import Archive, Source
from modelindex.crawler.pool import Pool
from modelindex.inspection.reading import read_file
from modelindex.storage import local_path, open_model
from modelindex.warehouse.transaction import Transaction

LITE = (FIXTURES / "torch/lite.ptl").read_bytes()
PADDLE = {path.name: path.read_bytes() for path in (FIXTURES / "paddle/mlp").iterdir()}
PROGRAM = next(name for name in PADDLE if name.endswith(".pdmodel"))
PARAMS = PROGRAM.replace(".pdmodel", ".pdiparams")


def zipped(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, method)
    return data.getvalue()


def tarred(members, compression=""):
    """A pair in place of the content is a link: its type and its target."""
    with tarfile.open(fileobj=(data := io.BytesIO()), mode=f"w:{compression}") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, tuple):
                (member.type, member.linkname), content = content, b""
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return data.getvalue()


@pytest.fixture
def found(tmp_path, sql):
    """Crawls, and gives each model's status by its path."""

    def crawl(**options):
        modelindex.crawl(tmp_path, **options)
        return dict(sql("SELECT replace(path, ?, ''), status FROM artifacts", f"{tmp_path}/"))

    return crawl


@pytest.fixture
def unread(tmp_path, sql):
    return lambda: dict(sql("SELECT replace(path, ?, ''), note FROM files WHERE unread", f"{tmp_path}/"))


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "bztar", "xztar"])
def test_a_packed_fleet_gives_the_rows_of_the_folder(tmp_path, kind):
    folder = copy_fleet(tmp_path / "fleet")
    archive = shutil.make_archive(tmp_path / "packed", kind, folder)
    modelindex.crawl([folder, archive], checksum=kind in ("zip", "gztar"))
    rows = rows_below(f"{folder}/")
    assert len(rows["artifacts"]) > 60
    assert rows_below(f"{archive}!/") == rows


@pytest.mark.parametrize("name", ["app.apk", "lib.aar", "app.ipa", "m-1.0-py3-none-any.whl", "m.mar", "no-suffix"])
def test_only_models_get_rows_whatever_they_are_called(place, found, sql, name):
    place(name, zipped({"classes.dex": b"dex\n035", "assets/m.ptl": LITE, "res/raw/tune.mp3": LITE}))
    assert found() == {f"{name}!/assets/m.ptl": "ok", f"{name}!/res/raw/tune.mp3": "ok"}
    assert sql("SELECT role FROM files ORDER BY path") == [("archive",), ("artifact",), ("artifact",)]


def test_a_member_of_a_zip_says_whether_it_is_compressed(place):
    archives = [zipped({"m.ptl": LITE}), zipped({"m.ptl": LITE}, zipfile.ZIP_STORED), tarred({"m.ptl": LITE}, "gz")]
    assert [modelindex.inspect(f"{place('a', data)}!/m.ptl").compressed for data in archives] == [True, False, None]


def test_archives_nest_to_a_stated_depth(place, found, unread):
    three = tarred({"b.zip": zipped({"c.tar": tarred({"m.ptl": LITE})})}, "gz")
    four = zipped({"a.tgz": three})
    deep = place("four.zip", four)
    place("five.zip", zipped({"four.zip": four}))
    assert found() == {"four.zip!/a.tgz!/b.zip!/c.tar!/m.ptl": "ok"}
    assert unread() == {"five.zip!/four.zip!/a.tgz!/b.zip!/c.tar": "archives are nested more than 4 deep"}
    assert modelindex.is_lite_module(f"{deep}!/a.tgz!/b.zip!/c.tar!/m.ptl")


def test_inspect_gives_the_row_of_the_crawl(place, found, sql):
    path = f"{place('model.tar.gz', tarred({'./in.zip': zipped(PADDLE)}, 'gz'))}!/in.zip!/{PROGRAM}"
    found()
    model = modelindex.inspect(path)
    assert sql("SELECT path, status, parameter_count, file_id, modified_at FROM artifacts") == [
        (path, "ok", model.parameter_count, model.file_id, model.modified_at)
    ]


def test_commands_take_a_member(place, cli, tmp_path):
    app = place("app.apk", zipped({"assets/m.ptl": LITE, "assets/cut.ptl": LITE[:5000]}))
    member = f"{app}!/assets/m.ptl"
    assert json.loads(cli("inspect", member, "--format", "json").stdout)["format"] == "torch_lite"
    assert "__torch__" in cli("show-pickle", f"{member}@data.pkl").stdout
    cli("diff", member, FIXTURES / "torch/lite.ptl")
    cli("graph", member, "-o", tmp_path / "m.dot")
    findings = json.loads(cli("check", member, "--format", "json", exit=1).stdout)["findings"]
    assert {finding["path"] for finding in findings} == {member}
    cli("crawl", member)
    assert "as a whole" in cli("forget", member, exit=2).stderr
    assert "assets/m.ptl" in cli("inspect", app, exit=2).stderr
    assert "has no file assets/other.ptl" in cli("inspect", f"{app}!/assets/other.ptl", exit=2).stderr


def test_a_folder_whose_name_ends_like_a_way_into_an_archive(place):
    assert modelindex.inspect(place("wow!/m.pt")).status == "ok"


def test_only_what_changed_in_an_archive_is_modified(place, found, sql):
    place("a.whl", zipped({"same.ptl": LITE, "gone.ptl": LITE, **PADDLE}))
    found()
    place("a.whl", zipped({"same.ptl": LITE, **PADDLE, PARAMS: PADDLE[PARAMS][:-1] + b"\x01"}))
    found()
    assert set(sql("SELECT parse_filename(path), change FROM changes WHERE crawl_id = 2")) == {
        ("gone.ptl", "removed"),
        (PROGRAM, "modified"),
    }


def test_an_unchanged_archive_is_not_opened(place, tmp_path):
    place("a.zip", zipped({"m.ptl": LITE}))
    first = modelindex.crawl(tmp_path)
    again = modelindex.crawl(tmp_path)
    assert (first.files_read, first.files, again.files_read, again.unchanged) == (2, 2, 0, 1)


def test_links_are_names_of_one_file(place, found, sql):
    links = {"hard.ptl": (tarfile.LNKTYPE, "a/m.ptl"), "b/soft.ptl": (tarfile.SYMTYPE, "../a/m.ptl")}
    outside = {"out.ptl": (tarfile.SYMTYPE, str(place("m.ptl", LITE))), "loop.ptl": (tarfile.SYMTYPE, "loop.ptl")}
    place("a.tar", tarred({"a/m.ptl": LITE, **links, **outside}))
    statuses = found()
    assert [statuses[f"a.tar!/{name}"] for name in (*links, *outside)] == ["ok", "ok", "damaged", "damaged"]
    assert sql("SELECT count(DISTINCT file_id) FROM artifacts WHERE status = 'ok' AND path LIKE '%!/%'") == [(1,)]


def test_a_packed_hub_cache_lists_its_blob_under_the_snapshot(place, found):
    link = "models--org--net/snapshots/abc/m.ptl"
    place("a.tar", tarred({"models--org--net/blobs/123": LITE, link: (tarfile.SYMTYPE, "../../blobs/123")}))
    assert found() == {f"a.tar!/{link}": "ok"}


def test_names_are_those_that_unpacking_gives(place, found):
    place("a.zip", zipped({"../../up.ptl": LITE, "/root.ptl": LITE, **{f"win\\{n}": d for n, d in PADDLE.items()}}))
    assert found() == {"a.zip!/up.ptl": "ok", "a.zip!/root.ptl": "ok", f"a.zip!/win/{PROGRAM}": "ok"}


@pytest.mark.parametrize("compression", ["", "gz"])
def test_a_cut_tar_keeps_what_came_before_and_is_unread(place, found, unread, compression):
    whole = tarred({"first.ptl": LITE, "second.pt": random.randbytes(1 << 20)}, compression)
    place("a.tar", whole[: len(whole) // 2])
    assert found() == {"a.tar!/first.ptl": "ok", "a.tar!/second.pt": "damaged"}
    assert unread() == {"a.tar": "second.pt: the tar is truncated"}


def test_what_cannot_be_opened_is_never_clean(place, found, unread, cli):
    locked = bytearray(zipped({"secret.dat": LITE[:100]}))
    locked[locked.rindex(b"PK\x01\x02") + 8] |= 1
    flipped = bytearray(gzip.compress(tarred({"notes": bytes(100_000)}), compresslevel=0))
    flipped[50_000] ^= 1
    place("cut.apk", zipped({"a.txt": b"a" * 100})[:-30])
    place("locked.zip", bytes(locked))
    place("bzip.zip", zipped({"weights": LITE}, zipfile.ZIP_BZIP2))
    place("flipped.tgz", bytes(flipped))
    place("a.7z", b"7z\xbc\xaf\x27\x1c\x00\x04" + bytes(100))
    assert found() == {}
    notes = unread()
    assert notes.keys() == {"cut.apk", "locked.zip", "bzip.zip", "flipped.tgz", "a.7z"}
    assert notes["locked.zip"] == "secret.dat: it is encrypted"
    assert "unread" in cli("check", exit=1).stdout


def test_an_archive_that_cannot_be_read_today_removes_nothing(place, found, unread, tmp_path, monkeypatch):
    big = write_checkpoint(io.BytesIO(), {"w": bytes(40 << 20)}).getvalue()
    archive = place("a.zip", zipped({"m.ptl": LITE, "big.pt": big}))
    before = found()
    os.utime(archive)
    monkeypatch.setenv("TMPDIR", str(tmp_path / "missing"))
    assert found().keys() == before.keys()
    monkeypatch.delenv("TMPDIR")
    assert found() == before == {"a.zip!/m.ptl": "ok", "a.zip!/big.pt": "ok"}


def test_an_archive_that_changes_while_it_is_read_leaves_no_rows(place, found, unread, sql, monkeypatch):
    archive, decode = place("a.tar", tarred({"m.ptl": LITE, **PADDLE})), Pool.decode
    monkeypatch.setattr(Pool, "decode", lambda *given: os.utime(archive, (1, 1)) or decode(*given))
    assert found() == {}
    assert unread() == {"a.tar": "the file changed while it was read"}
    assert sql("SELECT count(*) FROM tensors") == [(0,)]


def test_the_members_of_one_archive_are_shared_among_the_jobs(place, found, monkeypatch):
    program, both, decode = (FIXTURES / "executorch/conv.pte").read_bytes(), threading.Barrier(2), Pool.decode
    place("a.tar", tarred({"a.pte": program, "b.pte": program}))
    monkeypatch.setattr(Pool, "decode", lambda *given: (both.wait(30), decode(*given))[1])
    assert found(jobs=2) == {"a.tar!/a.pte": "ok", "a.tar!/b.pte": "ok"}


def test_the_rows_of_a_large_archive_are_written_as_it_is_read(place, found, monkeypatch):
    model = write_checkpoint(io.BytesIO(), {f"w{number}": b"" for number in range(1000)}).getvalue()
    place("a.tar", tarred({f"{number}.pt": model for number in range(200)}))
    batches, write = [], Transaction.write
    monkeypatch.setattr(Transaction, "write", lambda self, rows: batches.append("tensors" in rows) or write(self, rows))
    assert len(found(jobs=1)) == 200
    assert sum(batches) >= 3


def test_the_pictures_of_a_data_set_are_not_read():
    data = zipped({**{f"{n}.jpg": random.randbytes(10_000) for n in range(3000)}, "m.mp3": LITE}, zipfile.ZIP_STORED)
    sizes = []
    source = Source.from_callback(len(data), lambda at, size: sizes.append(size) or data[at : at + size])
    assert Archive(source, "zip", 0).candidates() == ["m.mp3"]
    assert sum(sizes) < len(data) / 50


def test_the_middle_of_a_large_member_of_a_compressed_tar(place):
    large = b"".join(number.to_bytes(4, "little") * 256 for number in range(20_000))
    path = place("a.tgz", gzip.compress(tarred({"a": large, "b": large[::-1]}), compresslevel=1))
    folder = open_model(f"{path}!/a").folder
    for name, content in (("b", large[::-1]), ("a", large)):
        source = folder.open(name)
        for offset in (len(large) - 3000, 10 << 20, (8 << 20) - 1000, 0):
            assert source.read(offset, 3000) == content[offset : offset + 3000]


def test_a_local_copy_has_its_companions_and_is_removed(place):
    archive = place("a.zip", zipped({"other.txt": b"", **PADDLE}))
    with local_path(f"{archive}!/{PROGRAM}", read_file) as path:
        copies = {copy.name: copy.read_bytes() for copy in path.parent.iterdir()}
        assert {PROGRAM, PARAMS} <= copies.keys()
        assert copies.items() <= PADDLE.items()
    assert not path.parent.exists()
    with local_path(archive, read_file) as path:
        assert path == archive


@pytest.mark.parametrize("name", ["../secret", r"\x2e\x2e/secret", r"..\x2fsecret", "/secret", r"a\x00"])
def test_no_name_leads_out_of_a_folder(place, name):
    place("secret", b"")
    assert open_model(place("models/m.pt")).folder.open(name) is None


@pytest.mark.parametrize("inside", ["mlp", "mlp/", f"mlp/{PROGRAM.removesuffix('.pdmodel')}", "top.zip!/"])
def test_a_paddle_folder_or_prefix_inside_an_archive_stands_for_its_model(place, inside):
    members = {f"mlp/{name}": data for name, data in PADDLE.items()} | {"top.zip": zipped(PADDLE)}
    path = f"{place('a.zip', zipped(members))}!/{inside}"
    model = modelindex.inspect(path)
    assert (model.status, model.path.rpartition("/")[2]) == ("ok", PROGRAM)
    assert modelindex.read_paddle_model(path).params_bytes() == PADDLE[PARAMS]


def test_a_distributed_checkpoints_folder_inside_an_archive_stands_for_it(tmp_path):
    archive = shutil.make_archive(tmp_path / "a", "gztar", FIXTURES / "other", "distributed")
    model = modelindex.inspect(f"{archive}!/distributed")
    assert (model.path, model.status) == (f"{archive}!/distributed/.metadata", "ok")


def test_a_corrupt_array_of_an_npz_is_named_once():
    data = bytearray(zipped({"w.npy": b"\x93NUMPY" + bytes(range(256)) * 9}))
    data[35:45] = b"\xff" * 10
    assert modelindex.inspect(bytes(data)).error.count("w.npy") == 1


def test_the_top_of_an_archive_offers_the_models_below_it(place):
    with pytest.raises(modelindex.FormatError, match=r"give one of: assets/m\.ptl"):
        modelindex.inspect(f"{place('a.zip', zipped({'assets/m.ptl': LITE}))}!/")


@pytest.mark.parametrize(("command", "target"), [("inspect", "{}!/m.pt"), ("show-pickle", "{}@m.pt")])
def test_an_output_never_replaces_the_archive_that_holds_the_input(tmp_path, cli, command, target):
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w") as archive:
        archive.writestr("m.pt", b"\x80\x02].")
    assert "would replace it" in cli(command, target.format(path), "-o", path, exit=2).stderr
    assert zipfile.is_zipfile(path)
