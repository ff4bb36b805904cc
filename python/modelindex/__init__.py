"""Index fleets of ML model files and query them in SQL, with no framework installed and no code from a file run."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from modelindex._native import __version__ as __version__
    from modelindex.checks.checking import check as check
    from modelindex.checks.findings import CheckResult as CheckResult
    from modelindex.checks.findings import Finding as Finding
    from modelindex.decoders.executorch.record import read_etrecord as read_etrecord
    from modelindex.decoders.paddle.model import read_paddle_model as read_paddle_model
    from modelindex.decoders.torch_export import read_pt2 as read_pt2
    from modelindex.errors import DamagedError as DamagedError
    from modelindex.errors import FormatError as FormatError
    from modelindex.errors import FrameworkError as FrameworkError
    from modelindex.errors import ModelIndexError as ModelIndexError
    from modelindex.errors import QueryError as QueryError
    from modelindex.errors import RefusedError as RefusedError
    from modelindex.errors import UnreadableError as UnreadableError
    from modelindex.errors import UsageError as UsageError
    from modelindex.errors import WarehouseError as WarehouseError
    from modelindex.frameworks.feeds import Feed as Feed
    from modelindex.frameworks.fixing import Fix as Fix
    from modelindex.frameworks.fixing import fix as fix
    from modelindex.frameworks.launcher import Environment as Environment
    from modelindex.frameworks.probing import Probe as Probe
    from modelindex.frameworks.probing import list_variables as list_variables
    from modelindex.frameworks.probing import probe as probe
    from modelindex.frameworks.verifying import Verdict as Verdict
    from modelindex.frameworks.verifying import verify as verify
    from modelindex.pipeline.crawling import crawl as crawl
    from modelindex.pipeline.crawling import forget as forget
    from modelindex.pipeline.diffing import Diff as Diff
    from modelindex.pipeline.diffing import diff as diff
    from modelindex.pipeline.inspection import inspect as inspect
    from modelindex.pipeline.torch_readers import is_lite_module as is_lite_module
    from modelindex.pipeline.torch_readers import is_mobile_optimized as is_mobile_optimized
    from modelindex.pipeline.torch_readers import is_script_module as is_script_module
    from modelindex.pipeline.torch_readers import read_bytecode_version as read_bytecode_version
    from modelindex.pipeline.torch_readers import read_pickle as read_pickle
    from modelindex.render.graph.drawing import draw as draw
    from modelindex.render.report.page import report as report
    from modelindex.schema import Artifact as Artifact
    from modelindex.schema import Crawl as Crawl
    from modelindex.warehouse.views import connect as connect

# Each name is imported when it is first used: a script that asks for a version should not wait for DuckDB.
_MODULES = {
    "_native": "__version__",
    "checks.checking": "check",
    "checks.findings": "CheckResult Finding",
    "decoders.executorch.record": "read_etrecord",
    "decoders.paddle.model": "read_paddle_model",
    "decoders.torch_export": "read_pt2",
    "errors": "DamagedError FormatError FrameworkError ModelIndexError QueryError RefusedError UnreadableError"
    " UsageError WarehouseError",
    "frameworks.feeds": "Feed",
    "frameworks.fixing": "Fix fix",
    "frameworks.launcher": "Environment",
    "frameworks.probing": "Probe list_variables probe",
    "frameworks.verifying": "Verdict verify",
    "pipeline.crawling": "crawl forget",
    "pipeline.diffing": "Diff diff",
    "pipeline.inspection": "inspect",
    "pipeline.torch_readers": "is_lite_module is_mobile_optimized is_script_module read_bytecode_version read_pickle",
    "render.graph.drawing": "draw",
    "render.report.page": "report",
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
