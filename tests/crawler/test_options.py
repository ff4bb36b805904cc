"""The options that a warehouse remembers, the remedies that use them, and the one dialect of globs."""

import io
import json
import re
import zipfile
from pathlib import Path

import modelindex
import pytest


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def names(sql):
    return lambda where="true": [
        name for (name,) in sql(f"SELECT path.parse_filename() FROM artifacts WHERE {where} ORDER BY 1")
    ]


@pytest.mark.parametrize(
    "glob",
    ["old", "old/", "*/old/*", "b.*", "team/old", "**/old/**", "./m/team/old", "m/team/old",
     "{old,x}", "~/m/*/old", "[b&~].pt"],
)  # fmt: skip
def test_a_glob_means_the_same_everywhere(tmp_path, place, names, cli, monkeypatch, glob):
    monkeypatch.setenv("HOME", str(tmp_path))
    place("m/team/a.pt", b""), place("m/team/old/b.pt", b"")
    modelindex.crawl("m")
    assert [part["name"] for part in json.loads(cli("export", "--path", glob).stdout)["components"]] == ["b.pt"]
    for table in (
        '[[targets]]\nseverity = {damaged = "off"}',
        '[[waivers]]\nrule = "damaged"\nreason = "x"\nexpires = 2999-01-01',
    ):
        Path("policy.toml").write_text(f'{table}\npaths = ["{glob}"]')
        assert [Path(finding.path).name for finding in modelindex.check(config="policy.toml").findings] == ["a.pt"]
    assert modelindex.crawl("m", exclude=glob).removed == 1
    assert names() == ["a.pt"]


def test_an_invalid_glob_is_refused_and_not_remembered(place, cli):
    place("m/a.pt")
    assert "no valid glob" in cli("crawl", "m", "--exclude", "[z-a]", exit=2).stderr
    assert modelindex.crawl("m").models == 1


def test_options_are_remembered_until_they_are_reset(tmp_path, place, names, cli):
    place("m/a.pt"), place("m/b.pt"), place("m/c.pt"), place("far/d.pt"), (tmp_path / "m/link").symlink_to("../far")
    modelindex.crawl("m", exclude="a.pt", follow_links=True, checksum=True)
    modelindex.crawl("m", exclude="b.pt")
    place("m/e.pt", "lite.ptl")
    assert "--exclude a.pt --exclude b.pt --follow-links --checksum" in cli("crawl", "m").stderr
    assert names() == names("sha256 IS NOT NULL") == ["c.pt", "d.pt", "e.pt"]
    assert "what 2 globs excluded" in cli("check", "--rule", "unread").stdout
    place("m/f.pt", "arrays_p4.pkl")
    cli("crawl", "m", "--no-checksum", "--no-follow-links")
    assert (names(), names("sha256 IS NULL")) == (["c.pt", "e.pt", "f.pt"], ["f.pt"])
    cli("crawl", "m", "--reset-options")
    assert names() == ["a.pt", "b.pt", "c.pt", "e.pt", "f.pt"]


def test_nested_roots_do_not_undo_each_other(place, names):
    for name in ("a/1.pt", "a/2.tmp.pt", "b/3.pt", "b/4.pt", "scratch/5.pt", "scratch/keep/6.pt"):
        place(f"m/{name}")
    modelindex.crawl("m", exclude=["*.tmp.pt", "scratch"])
    modelindex.crawl("m/b", exclude="4.pt")
    modelindex.crawl("m/scratch/keep")
    for root in ("m/a", "m", "m/b", "m/scratch/keep"):
        modelindex.crawl(root)
        assert names() == ["1.pt", "3.pt", "6.pt"]


def test_a_policy_holds_options_for_crawl_and_for_a_gate(tmp_path, place, names, cli):
    place("m/old/cut.pt", b""), place("far/a.pt"), (tmp_path / "m/link").symlink_to("../far")
    Path("modelindex.toml").write_text('exclude = ["./m/old"]\nfollow-links = true\nchecksum = true')
    cli("crawl", "m")
    assert names() == names("sha256 IS NOT NULL") == ["a.pt"]
    summary = modelindex.check("m").summary
    assert (summary.failed, summary.models, summary.excluded) == (False, 1, ["./m/old"])


def test_a_linked_folder_shows_in_the_verdict_unless_it_is_crawled_anyway(tmp_path, place, cli):
    place("dist/v1/a.pt"), place("far/cut.pt", b""), (tmp_path / "dist/latest").symlink_to("v1")
    assert "Not looked at" not in cli("check", "dist").stdout
    (tmp_path / "dist/link").symlink_to("../far")
    assert "Not looked at: 1 skipped path." in cli("check", "dist", exit=1).stdout
    assert [finding.rule for finding in modelindex.check("dist", follow_links=True).findings] == ["damaged"]


def zip_of(name, content):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr(name, content)
    return packed.getvalue()


PAST_A_LIMIT = b"\x80\x02N." * 100_001
SEVEN_ZIP = b"7z\xbc\xaf\x27\x1c" + bytes(99)
TROUBLES = {
    "refused model": ("x.pkl", PAST_A_LIMIT),
    "refused archive": ("x.7z", SEVEN_ZIP),
    "refused member": ("x.zip", zip_of("x.pkl", PAST_A_LIMIT)),
    "refused archive in an archive": ("x.zip", zip_of("x.7z", SEVEN_ZIP)),
}


@pytest.mark.parametrize("command", ["crawl", "check"])
@pytest.mark.parametrize("trouble", [*TROUBLES, "dangling link", "closed folder", "linked folder", "broken archive"])
def test_each_printed_remedy_works(tmp_path, place, cli, bound_by_permissions, command, trouble):
    place("m/a.pt"), place("far/b.pt")
    if trouble in TROUBLES:
        place("m/" + TROUBLES[trouble][0], TROUBLES[trouble][1])
    elif trouble == "closed folder":
        place("m/x/c.pt").parent.chmod(0)
    elif trouble == "broken archive":
        place("m/x.tar.gz", b"\x1f\x8b\x08").chmod(0)
    else:
        (tmp_path / "m/x.pt").symlink_to("../far" if trouble == "linked folder" else "nowhere")

    def findings(*options):
        if command == "crawl":
            cli("crawl", "m", "--reset-options", *options, **bound_by_permissions)
        arguments = ["m", *options] if command == "check" else []
        done = cli(
            "check", *arguments, "--fail-on", "never", "--rule", "unread", "--format", "json", **bound_by_permissions
        )
        return json.loads(done.stdout)["findings"]

    (finding,) = findings()
    remedies = re.findall(f"`{command} (.*?)`", finding["fix"])
    assert remedies
    for remedy in remedies:
        filled = remedy.replace("PATH", finding["path"]).replace("ARCHIVE", finding["path"].partition("!/")[0])
        assert findings(*filled.split()) == []
    if "waive it" in finding["fix"]:
        waiver = f'rule = "unread"\npaths = ["{finding["path"]}"]\nreason = "seen"\nexpires = 2999-01-01'
        Path("modelindex.toml").write_text("[[waivers]]\n" + waiver)
        assert findings() == []


def test_a_retargeted_link_is_noticed(tmp_path, place, sql):
    place("m/v1/a.pt"), place("m/v2/a.pt")
    for version in ("v1", "v2"):
        Path("m/latest").unlink(missing_ok=True), Path("m/latest").symlink_to(version)
        modelindex.crawl("m")
        assert sql("SELECT link_target FROM files WHERE link_target NOTNULL") == [(f"{tmp_path}/m/{version}",)]
    assert modelindex.crawl("m").files_read == 0
