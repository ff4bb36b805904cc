"""The policy: `modelindex.toml`, or `[tool.modelindex]` in `pyproject.toml`."""

import glob
import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, timedelta
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct, inspect

from modelindex import globs
from modelindex.checks.budgets import Budgets
from modelindex.checks.findings import FailOn, Rule, Severity
from modelindex.checks.reading import find_policy, no_such, read_text
from modelindex.checks.rules import PAGE, find_rule, load_rules, rules_in
from modelindex.crawler.options import RootOptions
from modelindex.errors import UsageError
from modelindex.paths import PathLike, spell

Level = Literal[Severity, "off"]
Versioned = Literal[
    "bytecode", "torch-export", "paddle", "paddle-pir", "paddle-lite", "onnx", "onnx-opset", "gguf", "tflite",
    "scikit-learn",
]  # fmt: skip
"""`queries/rules/outdated-version/_versions.sql` says where each is found."""

NOTES = ":notes"
"""After a rule's name in `[severity]`: the findings that the rule itself holds to be only notes."""

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


class Target(Budgets, Struct):
    """Part of the fleet, and what holds for it."""

    paths: list[str]
    name: str = ""
    runtimes: list[str] = []
    weights_only: bool | None = None
    safe_globals: list[str] = []
    map_location: str | None = None
    mobile: bool = False
    minimum_versions: dict[Versioned, str] = {}
    severity: dict[str, Level] = {}


class Waiver(Struct):
    rule: str
    paths: list[str]
    reason: str
    expires: date
    """The last day on which it holds, in UTC."""
    subject: str = "*"

    def __str__(self) -> str:
        subject = "" if self.subject == "*" else f" ({self.subject})"
        return f"the waiver of {self.rule}{subject} for {', '.join(self.paths)}"


class Settings(Budgets, Struct):
    """The keys of a policy file."""

    fail_on: FailOn = "warning"
    runtimes: list[str] = []
    weights_only: bool | None = None
    safe_globals: list[str] = []
    map_location: str | None = None
    baseline: str = ""
    stale_after: timedelta = timedelta(days=7)
    grace_period: timedelta = timedelta()
    allowed_imports: list[str] = []
    rules: list[str] = []
    exclude: list[str] = []
    follow_links: bool = False
    checksum: bool = False
    minimum_versions: dict[Versioned, str] = {}
    severity: dict[str, Level] = {}
    targets: list[Target] = []
    waivers: list[Waiver] = []


class Policy(Struct):
    settings: Settings
    rules: dict[str, Rule]
    """The built-in ones and its own."""
    file: Path | None = None

    @property
    def folder(self) -> Path:
        """Where its relative paths start."""
        return self.file.parent if self.file else Path.cwd()

    @property
    def root_options(self) -> RootOptions:
        """How every root is read, unless it has options of its own."""
        exclude = [globs.anchored(pattern, spell(self.folder)) for pattern in self.settings.exclude]
        return RootOptions(exclude, self.settings.follow_links or None, self.settings.checksum or None)


def load_policy(config: PathLike | None = None) -> Policy:
    """From the file that `find_policy` gives, or the defaults."""
    file = find_policy(config)
    if file is None:
        return Policy(Settings(), load_rules([]))
    text = read_text(file, "policy")
    with blaming(file):
        settings = msgspec.convert(_parse(_table(text, file), inspect.type_info(Settings), ""), Settings)
        policy = Policy(settings, load_rules(_rule_files(settings.rules, file.parent)), file)
        _validate(policy)
    return policy


@contextmanager
def blaming(file: Path | None) -> Iterator[None]:
    try:
        yield
    except (UsageError, msgspec.ValidationError) as error:
        raise UsageError(f"{file}: {error}") from None


def _table(text: str, file: Path) -> Any:
    try:
        document = tomllib.loads(text, parse_float=str)  # version 2.10 is not 2.1
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"this is not valid TOML: {error}") from None
    tools = document.get("tool")
    if isinstance(tools, dict) and "modelindex" in tools:
        if file.name == "modelindex.toml" and (outside := document.keys() - {"tool"}):
            raise UsageError(f"`{min(outside)}` is outside [tool.modelindex]: write all keys inside it, or none")
        return tools["modelindex"]
    if file.name == "pyproject.toml":
        raise UsageError("there is no [tool.modelindex] table")
    return document


def _parse(value: Any, kind: inspect.Type, where: str) -> Any:
    """The value as its type takes it, or an error that says where it is and what would do. msgspec's do neither."""
    match kind:
        case inspect.StructType() if isinstance(value, dict):
            return _parse_table(value, kind, where)
        case inspect.UnionType(types=(given, inspect.NoneType())):
            return _parse(value, given, where)
        case inspect.DictType() if isinstance(value, dict):
            return {
                _parse(key, kind.key_type, where): _parse(item, kind.value_type, f"{where}.{key}")
                for key, item in value.items()
            }
        case inspect.ListType() if isinstance(value, list):
            return [_parse(item, kind.item_type, f"{where}[{number}]") for number, item in enumerate(value, 1)]
        case inspect.ListType(item_type=inspect.StructType()):
            raise UsageError(f"{where}: start each with [[{where}]], in two pairs of brackets")
        case inspect.ListType():
            raise UsageError(f'{where} must be a list, in brackets: ["{value}"]')
        case inspect.LiteralType():
            if value in kind.values:
                return value
            raise UsageError(f"{where}: {no_such('choice', str(value), map(str, kind.values))}")
        case inspect.TimeDeltaType():
            if length := re.fullmatch(r"(\d{1,6}(?:\.\d+)?)([smhdw])", str(value)):
                return timedelta(seconds=float(length[1]) * _SECONDS[length[2]])
            raise UsageError(f'{where}: `{value}` is no length of time; write one such as "30m", "12h" or "7d"')
        case inspect.DateType():
            try:
                return date.fromisoformat(str(value))
            except ValueError:
                raise UsageError(f"{where}: `{value}` is no date; write one as 2027-06-30") from None
        case inspect.StrType() if isinstance(value, str | int) and not isinstance(value, bool):
            if text := str(value).strip():
                return text
            raise UsageError(f"{where} is empty")
        case inspect.BoolType() if isinstance(value, bool):
            return value
    wanted = {inspect.StrType: "text in quotes", inspect.BoolType: "true or false"}.get(type(kind), "a table")
    raise UsageError(f"{where or 'the policy'} must be {wanted}, not {value!r}")


def _parse_table(table: dict[str, Any], kind: inspect.StructType, where: str) -> dict[str, Any]:
    fields = {field.encode_name: field for field in kind.fields}
    for key in table:
        if key not in fields:
            if key in Settings.__struct_encode_fields__:
                raise UsageError(f"{where}: `{key}` belongs at the top of the policy, above the first [table]")
            raise UsageError((where and f"{where}: ") + no_such("key", key, fields))
    if missing := [name for name, field in fields.items() if field.required and not table.get(name)]:
        raise UsageError(f"{where} needs `{'` and `'.join(missing)}`")
    return {key: _parse(value, fields[key].type, f"{where}.{key}".lstrip(".")) for key, value in table.items()}


def _rule_files(patterns: list[str], folder: Path) -> list[Path]:
    files: list[Path] = []
    for pattern in patterns:
        path = folder / Path(pattern).expanduser()
        names = glob.glob(str(Path(pattern).expanduser()), root_dir=folder, recursive=True)  # noqa: PTH207
        found = rules_in(path) if path.exists() else sorted(folder / name for name in names)
        if not found:
            raise UsageError(f"rules: `{pattern}` matches no SQL file")
        files += (file.parent if (file.parent / PAGE).exists() else file for file in found)
    return list(dict.fromkeys(files))


def _validate(policy: Policy) -> None:
    """What types cannot say."""
    settings = policy.settings
    scopes: list[Settings | Target] = [settings, *settings.targets]
    for scope in scopes:
        list(scope.limits())
        for key in scope.severity:
            find_rule(key.removesuffix(NOTES), policy.rules)
        for name, version in scope.minimum_versions.items():
            if not re.fullmatch(r"v?\d{1,9}(\.\d{1,9}){0,2}", version):
                raise UsageError(f'minimum-versions.{name}: `{version}` is no version such as 8 or "2.6"')
    for pattern in settings.exclude:
        globs.regex(pattern, spell(policy.folder))
    for waiver in settings.waivers:
        find_rule(waiver.rule, policy.rules)
    for target in settings.targets:
        target.name = target.name or ", ".join(target.paths)
