"""A framework's error, cut down to its cause: no stack trace, no secret, and no path of anyone's machine."""

import re

from modelindex._native import mask_secrets

_LONGEST = 600
_ERROR_LINE = re.compile(r"^\s*(?:[\w.]*(?:Error|Exception)\w*: |(?=\([A-Z]\w+\) ))", re.MULTILINE)
_AFTER_CAUSE = re.compile(
    r"Exception raised from |frame #\d|^\s*File \"|^Serialized +File|^While executing |^Original traceback"
    r"|^ *(\(no backtrace|Here are some suggestions|The original call is|-{10})|Debug info for handle"
    r"|, please report a bug|\s*at code/",
    re.MULTILINE,
)
_SOURCE_PLACE = re.compile(r"\(at [^()]*:\d+\)|\[enforce fail at [^\]]*\]( \.)?|(?<= FAILED) at \S+")
_FOLDERS = re.compile(r"""(?<=["'`])(?:[A-Z]:)?[/\\][^"'`\n]*[/\\]|(?<![\w.:/])(?:~|\.{1,2})?/(?:[^\s/'"]+/)+""")
_RUNTIME_LOG = re.compile(r"^\[(?!operator_registry|cpuinfo)\w+\.cpp:\d+\] (.*)", re.MULTILINE)


def cause_of(text: str) -> str:
    if ("Traceback" in text or text.startswith("In user code")) and "Original traceback" not in text:
        starts = [found.end() for found in _ERROR_LINE.finditer(text)]
        text = text[starts[-1] :] if starts else text.partition("Traceback")[0]
    text = mask_secrets(_AFTER_CAUSE.split(text, maxsplit=1)[0].encode(errors="replace").decode())
    text = " ".join(_FOLDERS.sub("", _SOURCE_PLACE.sub("", text)).split()).removesuffix(" :")
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}..."


def logged_causes(log: str) -> str:
    """The ExecuTorch runtime raises a bare error code, and writes what is wrong to its log."""
    lines = dict.fromkeys(line for line in _RUNTIME_LOG.findall(log) if "has not been set" not in line)
    return cause_of("; ".join(lines))
