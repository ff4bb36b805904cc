"""Which models a runtime would refuse, from facts on real releases."""

from modelindex.checks.runtimes.facts import Runtime
from modelindex.checks.runtimes.releases import known_runtimes
from modelindex.checks.runtimes.resolve import resolve_runtime
from modelindex.checks.runtimes.views import register_runtimes

__all__ = ["Runtime", "known_runtimes", "register_runtimes", "resolve_runtime"]
