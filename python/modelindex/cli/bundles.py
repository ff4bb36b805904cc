"""Options that go together are declared once, as the fields of a dataclass that commands take as one parameter."""

from collections.abc import Callable
from dataclasses import is_dataclass
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Any, get_args, get_origin


def unbundled(command: Callable[..., None]) -> Callable[..., None]:
    """The command as typer needs it: with a parameter for each field of each bundle."""
    parameters, bundles = [], {}
    for name, parameter in signature(command).parameters.items():
        if fields := _fields(parameter.annotation):
            bundles[name] = parameter.annotation, [field.name for field in fields]
        parameters += fields or [parameter]

    @wraps(command)
    def run(**values: Any) -> None:
        packed = {name: kind(*map(values.pop, fields)) for name, (kind, fields) in bundles.items()}
        command(**values, **packed)

    run.__signature__ = Signature([it.replace(kind=it.KEYWORD_ONLY) for it in parameters])  # type: ignore[attr-defined]
    run.__annotations__ = {it.name: it.annotation for it in parameters}
    return run


def _fields(annotation: Any) -> list[Parameter]:
    """A generic bundle passes its type argument on to the fields that take one."""
    kind = get_origin(annotation) or annotation
    if not (isinstance(kind, type) and is_dataclass(kind)):
        return []
    return [
        it.replace(annotation=it.annotation[get_args(annotation)])
        if getattr(it.annotation, "__parameters__", 0)
        else it
        for it in signature(kind).parameters.values()
    ]
