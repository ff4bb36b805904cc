"""How paths and URLs are spelled in tables and messages."""

import os

import modelindex
import pytest
from fleets import FIXTURES
from modelindex.paths import spell


@pytest.mark.parametrize(
    ("given", "spelled"),
    [
        ("s3://bucket/models/", "s3://bucket/models"),
        ("S3://bucket", "s3://bucket"),
        ("s3://user@bucket/m.pt", "s3://bucket/m.pt"),
        ("s3://user:p@s:s@bucket/m@v1.pt", "s3://bucket/m@v1.pt"),
        ("s3://KEY:sec/ret?+@bucket/m.pt", "s3://bucket/m.pt"),
        ("az://container/m.pt?sv=1&sig=a/b:c@d", "az://container/m.pt"),
        ("gs://bucket/12:00@eu/a.zip!/m.pt", "gs://bucket/12:00@eu/a.zip!/m.pt"),
        (r"s3://bucket/what\x3f.pt", r"s3://bucket/what\x3f.pt"),
    ],
)
def test_a_url_keeps_only_its_bucket_and_key(given, spelled):
    assert spell(given) == spelled == spell(spelled)


@pytest.mark.parametrize("command", ["crawl", "inspect", "show-pickle", "check"])
def test_a_url_of_another_kind_is_refused_without_its_secrets(cli, command):
    message = cli(command, "ftp://user:hidden@127.0.0.1/m.pt?hidden", exit=2).stderr
    assert "s3://, gs:// or az://" in message
    assert "hidden" not in message


def test_dots_after_a_link_lead_where_the_system_leads(tmp_path, place, sql):
    model = place("runs/best.pt")
    place("runs/7/last.pt")
    place("best.pt", "lite.ptl")
    (tmp_path / "latest").symlink_to("runs/7")
    modelindex.crawl(f"{tmp_path}/latest/../best.pt")
    assert sql("SELECT path FROM artifacts") == [(str(model),)]
    assert spell(f"{tmp_path}/runs/../latest/./last.pt") == f"{tmp_path}/latest/last.pt"


def test_a_folder_with_a_name_that_is_not_utf8_is_inspected(tmp_path, place, cli):
    place(os.fsdecode(b"models/caf\xe9.pt"))
    assert r"caf\xe9.pt" in cli("inspect", tmp_path / "models").stdout


def test_an_exclude_may_hold_bytes_that_are_not_utf8(tmp_path, place):
    place(os.fsdecode(b"models/caf\xe9/m.pt"))
    place("models/cafe/m.pt")
    assert modelindex.crawl(tmp_path / "models", exclude=os.fsdecode(b"*\xe9")).ok == 1


def test_a_warehouse_whose_path_is_not_utf8_is_refused(tmp_path, place, cli):
    assert "not UTF-8" in cli("crawl", place("m.pt"), "-w", tmp_path / os.fsdecode(b"\xe9"), exit=2).stderr


@pytest.mark.parametrize(
    ("name", "way_out"), [("", "an empty name"), (FIXTURES / "other/distributed/__0_0.distcp", "name its folder")]
)
def test_inspect_says_what_to_name_instead(cli, name, way_out):
    assert way_out in cli("inspect", name, exit=2).stderr
