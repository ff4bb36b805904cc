"""Small fleets for the tests of `check`, made of the fixtures and of edited copies."""

import shutil
import zipfile
from pathlib import Path

import modelindex

FIXTURES = Path(__file__).parent / "fixtures"


def copy(fixture, to):
    to.parent.mkdir(parents=True, exist_ok=True)
    source = FIXTURES / fixture
    return (shutil.copytree if source.is_dir() else shutil.copyfile)(source, to)


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def edited_zip(fixture, to, *replacements):
    """Each replacement is a member's last name, bytes that it holds, and the bytes to put there."""
    with zipfile.ZipFile(FIXTURES / fixture) as source, zipfile.ZipFile(to, "w") as target:
        for name in source.namelist():
            content = source.read(name)
            for member, old, new in replacements:
                if name.endswith(f"/{member}"):
                    assert old in content
                    content = content.replace(old, new)
            target.writestr(name, content)
    return to


def pickle_calling(module, name):
    """A pickle of a call with one harmless argument. Nothing ever loads it."""
    strings = b"".join(b"X" + len(text).to_bytes(4, "little") + text for text in (module.encode(), name.encode()))
    return b"\x80\x04" + strings + b"\x93K\x01\x85R."


def found(rule, paths=None, **options):
    """One rule's findings, as (file name, severity) and the subject, if there is one."""
    findings = modelindex.check(paths, rules=rule, **options).findings
    return [(Path(it.path).name, it.severity, *filter(None, [it.subject])) for it in findings]
