"""typer converts every value with pydantic, whose import takes longer than all else that `inspect` does."""

from contextlib import suppress
from typing import Any

import msgspec
import typer.core


def convert_without_pydantic() -> None:
    """Has msgspec convert plain values. typer converts or rejects the rest, and all if its internals change."""

    def process_value(self: Any, ctx: Any, value: Any) -> Any:
        try:
            plain = _converted(self, value)
        except (AttributeError, TypeError, ValueError, msgspec.ValidationError):
            return by_typer(self, ctx, value)
        return self.callback(ctx, self, plain) if self.callback else plain

    with suppress(AttributeError):
        parameter: Any = typer.core._TyperParameter
        by_typer, parameter.process_value = parameter.process_value, process_value


def _converted(parameter: Any, value: Any) -> Any:
    if value is None and not parameter.required:
        return None
    kind = parameter.type_descriptor
    if (parameter.required and not value) or kind.parameter_info.parser or kind.is_ranged:
        raise ValueError
    return msgspec.convert(value, kind.annotation, strict=False, dec_hook=lambda to, text: to(text))
