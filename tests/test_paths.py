"""How URLs are spelled in tables and messages."""

import pytest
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
