"""What a crawl leaves out by default."""

import modelindex
import pytest
from modelindex._native import Listing, Plan

LEFT_OUT = {
    ".git/lfs/objects/ab/cd/abcd": "version control folder",
    "repo/.dvc/cache/files/md5/ab/cd": "DVC cache",
    ".snapshot/hourly.0/model.pt": "snapshot folder",
    ".zfs/snapshot/monday/model.pt": "snapshot folder",
    "venv/lib/python3.11/site-packages/onnx/model.pt": "package folder",
    "run/tmp-checkpoint-500/model.pt": "unfinished transfer",
    ".model.pt.Xy12Ab": "unfinished transfer",
    "model.pt.1a2B3c4D": "unfinished transfer",
    "model.pt.part": "unfinished transfer",
}


def found(sql, tmp_path):
    return [path.removeprefix(f"{tmp_path}/") for (path,) in sql("SELECT path FROM artifacts ORDER BY path")]


@pytest.mark.parametrize(("name", "kind"), LEFT_OUT.items())
def test_it_is_left_out_until_it_is_asked_for(tmp_path, place, sql, name, kind):
    place(name)
    place("kept.pt")
    for enter_all, is_read in [(None, False), (True, True), (None, True), (False, False)]:
        crawl = modelindex.crawl(tmp_path, enter_all=enter_all)
        assert (name in found(sql, tmp_path), crawl.left_out) == (is_read, {} if is_read else {kind: 1})


def test_names_that_only_look_alike_are_read(tmp_path, place, sql):
    names = [
        "cache/m.pt",
        "m.pt.20270104",
        "m.pt.backup",
        "models--a--b/snapshots/1/m.pt",
        "snapshots/m.pt",
        "tmp/m.pt",
    ]
    for name in names:
        place(name)
    assert (modelindex.crawl(tmp_path).left_out, found(sql, tmp_path)) == ({}, names)


def test_a_root_in_such_a_folder_is_read_and_outlasts_crawls_above_it(tmp_path, place, sql):
    modelindex.crawl(place(".snapshot/monday/m.pt").parent)
    modelindex.crawl(tmp_path)
    assert found(sql, tmp_path) == [".snapshot/monday/m.pt"]


def test_the_summary_says_what_was_left_out_and_the_next_crawl_reads_nothing(tmp_path, place, cli):
    for name in LEFT_OUT:
        place(name)
    assert "2 snapshot folders, 4 unfinished transfers" in cli("crawl", tmp_path).stdout
    assert modelindex.crawl(tmp_path).files_read == 0


def test_progress_is_in_bytes_where_checksums_are_taken(tmp_path, place):
    size, files, summed = place("a.pt").stat().st_size + place("b.pt").stat().st_size, [], []
    for checksum in (False, True):
        report = {"progress": lambda *at: files.append(at), "byte_progress": lambda *at: summed.append(at)}
        modelindex.crawl(tmp_path, checksum=checksum, **report)
    assert (files, summed) == ([(1, 2), (2, 2)], [(size // 2, size), (size, size)])


def test_objects_below_such_a_prefix_are_one_skipped_path():
    listing = Listing(["s3://b"], {"s3://b": ([], None, False, False)})
    listing.add_objects("s3://b", [(f"s3://b/{key}", 1, 0, "") for key in (".git/a", ".git/b/c", "m.pt")])
    assert Plan(1, None, listing, full=False, allow_removal=False, readers={}).files_to_read == 2
