"""What `verify` found."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import IO, TYPE_CHECKING

from modelindex.reports.rows import write_rows
from modelindex.text import plural, printable, styled

if TYPE_CHECKING:
    from modelindex.frameworks.verify import Verdict

_COLUMNS = ["path", "result", "message", "framework", "framework_version", "earlier"]
_MOST_PATHS, _MOST_GROUPS = 5, 30


def write_verifications(verdicts: Sequence[Verdict], format: str, stream: IO[str]) -> None:
    """A table groups the models by what went wrong, refusals first; the other formats have a row for each."""
    if format != "table":
        write_rows(_COLUMNS, ([getattr(each, name) for name in _COLUMNS] for each in verdicts), format, stream)
        return
    groups: dict[tuple[bool, str, str], list[str]] = defaultdict(list)
    for each in verdicts:
        if each.message:
            release = "" if each.result == "skipped" else f" ({each.framework} {each.framework_version})"
            groups[not each.is_refusal, each.result + release, each.message].append(each.path)
    for (is_mild, result, message), paths in sorted(groups.items())[:_MOST_GROUPS]:
        print(f"{styled(printable(result), 'yellow' if is_mild else 'red', stream)}: {printable(message)}", file=stream)
        stream.writelines(f"  {printable(path)}\n" for path in paths[:_MOST_PATHS])
        stream.write(f"  and {len(paths) - _MOST_PATHS:,} more\n\n" if len(paths) > _MOST_PATHS else "\n")
    if len(groups) > _MOST_GROUPS:
        print(f"and {plural(len(groups) - _MOST_GROUPS, 'other message')}: --format csv lists all\n", file=stream)
    counts = ", ".join(
        f"{count:,} {result}" for result, count in Counter(each.result for each in verdicts).most_common()
    )
    earlier = sum(each.earlier for each in verdicts)
    print(
        f"{plural(len(verdicts), 'model')}: {counts}" + f" ({earlier:,} verified before)" * bool(earlier), file=stream
    )
