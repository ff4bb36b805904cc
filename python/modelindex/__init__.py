"""Index fleets of ML model files and query them in SQL, with no framework installed and no code from a file run."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from modelindex._native import __version__ as __version__
    from modelindex.checks.check import check as check
    from modelindex.checks.findings import CheckResult as CheckResult
    from modelindex.checks.findings import Finding as Finding
    from modelindex.crawler.crawl import crawl as crawl
    from modelindex.crawler.crawl import forget as forget
    from modelindex.errors import DamagedError as DamagedError
    from modelindex.errors import FormatError as FormatError
    from modelindex.errors import FrameworkError as FrameworkError
    from modelindex.errors import ModelIndexError as ModelIndexError
    from modelindex.errors import QueryError as QueryError
    from modelindex.errors import RefusedError as RefusedError
    from modelindex.errors import UnreadableError as UnreadableError
    from modelindex.errors import UsageError as UsageError
    from modelindex.errors import WarehouseError as WarehouseError
    from modelindex.formats.executorch.record import read_etrecord as read_etrecord
    from modelindex.formats.paddle.model import read_paddle_model as read_paddle_model
    from modelindex.formats.torch.pt2 import read_pt2 as read_pt2
    from modelindex.frameworks.fix.fix import Fix as Fix
    from modelindex.frameworks.fix.fix import fix as fix
    from modelindex.frameworks.probe.feeds import Feed as Feed
    from modelindex.frameworks.probe.probe import Probe as Probe
    from modelindex.frameworks.probe.probe import list_variables as list_variables
    from modelindex.frameworks.probe.probe import probe as probe
    from modelindex.frameworks.process.launcher import Environment as Environment
    from modelindex.frameworks.verify import Verdict as Verdict
    from modelindex.frameworks.verify import verify as verify
    from modelindex.graph.draw import draw as draw
    from modelindex.inspection.diff import Diff as Diff
    from modelindex.inspection.diff import diff as diff
    from modelindex.inspection.inspect import inspect as inspect
    from modelindex.inspection.torch import is_lite_module as is_lite_module
    from modelindex.inspection.torch import is_mobile_optimized as is_mobile_optimized
    from modelindex.inspection.torch import is_script_module as is_script_module
    from modelindex.inspection.torch import read_bytecode_version as read_bytecode_version
    from modelindex.inspection.torch import read_pickle as read_pickle
    from modelindex.reports.html.page import report as report
    from modelindex.schema import Artifact as Artifact
    from modelindex.schema import Crawl as Crawl
    from modelindex.warehouse.views import connect as connect

# Each name is imported when it is first used: a script that asks for a version should not wait for DuckDB.
_MODULES = {
    "_native": "__version__",
    "checks.check": "check",
    "checks.findings": "CheckResult Finding",
    "formats.executorch.record": "read_etrecord",
    "formats.paddle.model": "read_paddle_model",
    "formats.torch.pt2": "read_pt2",
    "errors": "DamagedError FormatError FrameworkError ModelIndexError QueryError RefusedError UnreadableError"
    " UsageError WarehouseError",
    "frameworks.probe.feeds": "Feed",
    "frameworks.fix.fix": "Fix fix",
    "frameworks.process.launcher": "Environment",
    "frameworks.probe.probe": "Probe list_variables probe",
    "frameworks.verify": "Verdict verify",
    "crawler.crawl": "crawl forget",
    "inspection.diff": "Diff diff",
    "inspection.inspect": "inspect",
    "inspection.torch": "is_lite_module is_mobile_optimized is_script_module read_bytecode_version read_pickle",
    "graph.draw": "draw",
    "reports.html.page": "report",
    "schema": "Artifact Crawl",
    "warehouse.views": "connect",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}

if not TYPE_CHECKING:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return __all__
