"""`verify`: offer indexed models to the real loaders, and keep their answers."""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Literal, NamedTuple

import duckdb

from modelindex.checks.context import load_calls, resolve_runtimes, scope_condition
from modelindex.checks.imports import as_in_python_3
from modelindex.checks.policy import Policy, load_policy
from modelindex.checks.runtimes.load_calls import CHECKPOINTS, Calls, calls_column, merged
from modelindex.checks.runtimes.torch_load import needed_globals
from modelindex.errors import BusyError, FrameworkError, ModelIndexError, QueryError, RefusedError, UsageError
from modelindex.frameworks.probe.feeds import Feed
from modelindex.frameworks.process.launcher import CrashError, Environment, LimitError, MissingError
from modelindex.frameworks.process.loading import AS_CALLED, LOADERS, PICKLES, Frameworks, Loader, Model
from modelindex.frameworks.process.trust import UntrustedError
from modelindex.inspection.inspect import inspect
from modelindex.jobs import count_jobs
from modelindex.paths import PathLike, system_path
from modelindex.schema import Artifact, Verification, VerificationResult
from modelindex.warehouse.queries import explain
from modelindex.warehouse.store import Store
from modelindex.warehouse.verifications import store_verifications
from modelindex.warehouse.views import connect

_ENDINGS: dict[type, VerificationResult] = {CrashError: "crashed", LimitError: "stopped"}
_SECONDS_BETWEEN_COMMITS = 300
_SECONDS_TO_WAIT_FOR_A_CRAWL = 3600


@dataclass
class Verdict:
    """What became of one model. Only `skipped` is not stored."""

    path: str
    result: VerificationResult | Literal["skipped"]
    message: str | None = None
    framework: str | None = None
    framework_version: str | None = None
    earlier: bool = False
    """Taken from the table: this file was verified with this release before."""

    @property
    def is_refusal(self) -> bool:
        return self.result not in ("loaded", "ran", "skipped")


class _Candidate(NamedTuple):
    entry: int
    path: str
    format: str
    size_bytes: int
    file_id: str | None
    framework: str | None
    calls: str

    @property
    def loader(self) -> Loader:
        if self.format == "pickle":
            return PICKLES["scikit-learn" if self.framework == "sklearn" else "numpy"]
        if self.format in CHECKPOINTS:
            call = merged(self.calls)
            allowed = f": {', '.join(call.safe_globals)}" * bool(call.safe_globals)
            return replace(AS_CALLED, function=f"{call}{allowed}")
        return LOADERS[self.format]

    def manner(self, artifact: Artifact) -> dict[str, object]:
        """What its loader takes besides the file."""
        names = [as_in_python_3(row.name) for row in artifact.imports]
        if self.format == "pickle":
            return {"from_joblib": any("joblib." in name for name in names)}
        if self.format in CHECKPOINTS:
            call = merged(self.calls)
            allowed = filter(call.allows, needed_globals(names, artifact.pickle_traits or []))
            return {"arguments": call.arguments, "safe_globals": list(allowed)}
        return {"unaided": True}


_Outcome = tuple[VerificationResult | Literal["skipped"], str | None]
_Known = dict[tuple[int, str, str], tuple[VerificationResult, str | None]]
"""The result and message, by entry, release and call."""


def verify(
    warehouse: PathLike | None = None,
    *,
    where: str | None = None,
    run: bool = False,
    again: bool = False,
    jobs: int | None = None,
    environment: Environment | None = None,
    trust: bool = False,
    runtimes: str | Iterable[str] = (),
    config: PathLike | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> list[Verdict]:
    """Load the models that `where`, a condition on `artifacts`, picks; with `run`, run them too. Sorted by path.

    `torch.load` is called as the policy says, or a runtime file among `runtimes`.
    """
    jobs = count_jobs(jobs)
    store = Store(warehouse)
    calls = _calls(load_policy(config), [runtimes] if isinstance(runtimes, str) else list(runtimes))
    candidates, known = _select(store, where, run, calls)
    verdicts: list[Verdict] = []
    by_framework: dict[str, list[_Candidate]] = defaultdict(list)
    for candidate in candidates:
        by_framework[candidate.loader.framework].append(candidate)
    with closing(_Recorder(store, run)) as recorder:
        for framework, models in by_framework.items():
            workers = min(len(models), jobs)
            job = _Job(framework, environment or Environment(), workers, run, trust)
            with closing(job.verify(models, {} if again else known)) as results:
                for candidate, verdict in results:
                    verdicts.append(verdict)
                    recorder.add(candidate, verdict)
                    if progress:
                        progress(len(verdicts), len(candidates))
    verdicts.sort(key=lambda verdict: verdict.path)
    if all(verdict.result == "skipped" for verdict in verdicts):
        raise UsageError(f"nothing was verified; {verdicts[0].path} was skipped: {verdicts[0].message}")
    return verdicts


def _calls(policy: Policy, given: list[str]) -> Calls:
    runtimes = resolve_runtimes(policy, given)
    loaders = ((scope, it) for scope, runtime in runtimes for it in runtime.loaders if it.name == "torch")
    return [*((scope_condition(policy, scope), loader.call) for scope, loader in loaders), *load_calls(policy)]


def _select(store: Store, where: str | None, run: bool, calls: Calls) -> tuple[list[_Candidate], _Known]:
    """What a limit stopped is tried again: the machine may have been busy."""
    with connect(store) as connection:
        try:
            # The condition has a line to itself, since an error quotes the line that it is in.
            rows = connection.execute(
                f"""SELECT {", ".join(_Candidate._fields[:-1])}, {calls_column(calls)}
                    FROM stored.live_artifacts AS artifacts
                    WHERE (list_contains($formats, format) OR format = 'pickle' AND entry IN (
                        SELECT entry FROM stored.imports WHERE regexp_matches(name, '^(numpy|sklearn)[.]')
                    )) AND (\n{where or "true"}\n) ORDER BY path""",
                {"formats": list(LOADERS)},
            ).fetchall()
        except duckdb.Error as error:
            raise QueryError(f"--where takes a condition on the table artifacts: {explain(error)}") from None
        stored = connection.execute(
            """SELECT entry, framework_version, loader, result, message FROM stored.latest_verifications
               WHERE result <> 'stopped' AND (result <> 'loaded' OR run_asked OR NOT $run)""",
            {"run": run},
        ).fetchall()
    if not rows:
        picked = "--where picks" if where else "the warehouse has"
        raise UsageError(f"nothing was verified: {picked} no model that modelindex has a loader for")
    return [_Candidate(*row) for row in rows], {
        (entry, version, call): (result, text) for entry, version, call, result, text in stored
    }


class _Recorder:
    """Commits now and then, so that a long run that is killed keeps most of its work. It holds no lock in between."""

    def __init__(self, store: Store, run: bool) -> None:
        self._store, self._run = store, run
        self._rows: list[tuple[int, Verification]] = []
        self._committed_at = time.monotonic()

    def add(self, candidate: _Candidate, verdict: Verdict) -> None:
        if verdict.result == "skipped" or verdict.earlier:
            return
        loader = candidate.loader
        row = Verification(
            framework=loader.framework,
            framework_version=str(verdict.framework_version),
            loader=loader.function,
            result=verdict.result,
            message=verdict.message,
            run_asked=self._run,
            verified_at=datetime.now(UTC),
        )
        self._rows.append((candidate.entry, row))
        if time.monotonic() - self._committed_at > _SECONDS_BETWEEN_COMMITS:
            with suppress(BusyError):
                self.close(patience=0)

    def close(self, patience: float = _SECONDS_TO_WAIT_FOR_A_CRAWL) -> None:
        self._committed_at = time.monotonic()
        if self._rows:
            store_verifications(self._store, self._rows, patience)
            self._rows = []


@dataclass
class _Job:
    """One framework's models. Each worker imports it once, and again only after a crash."""

    framework: str
    environment: Environment
    workers: int
    run: bool
    trust: bool

    def verify(self, models: list[_Candidate], known: _Known) -> Generator[tuple[_Candidate, Verdict], None, None]:
        with ExitStack() as stack:
            pool = [stack.enter_context(Frameworks(self.environment, self.workers)) for _ in range(self.workers)]
            try:
                pool[0].child(self.framework)
            except MissingError as error:
                yield from ((model, Verdict(model.path, "skipped", str(error), self.framework)) for model in models)
                return
            version = pool[0].versions[self.framework]
            fresh = []
            for model in models:
                if found := known.get((model.entry, version, model.loader.function)):
                    yield model, Verdict(model.path, *found, self.framework, version, earlier=True)
                else:
                    fresh.append(model)
            idle = deque(pool)
            threads = stack.enter_context(ThreadPoolExecutor(self.workers))
            for frameworks in pool:
                stack.callback(frameworks.stop)
            stack.callback(threads.shutdown, wait=False, cancel_futures=True)
            pending = {threads.submit(self._take_turn, idle, model): model for model in fresh}
            for done in as_completed(pending):
                yield pending[done], Verdict(pending[done].path, *done.result(), self.framework, version)

    def _take_turn(self, idle: deque[Frameworks], model: _Candidate) -> _Outcome:
        frameworks = idle.popleft()
        try:
            artifact = inspect(system_path(model.path))
            if (artifact.format, artifact.size_bytes) != (model.format, model.size_bytes) or (
                artifact.file_id or model.file_id
            ) != model.file_id:
                return "skipped", "it has changed since the last crawl: crawl again"
            outcome = self._try(frameworks, model, artifact)
            # The model before it may have left the process in a bad state. This one is new.
            return self._try(frameworks, model, artifact) if outcome[0] == "crashed" else outcome
        except ModelIndexError as error:
            return "skipped", error.cause if isinstance(error, FrameworkError) else str(error)
        finally:
            idle.appendleft(frameworks)

    def _try(self, frameworks: Frameworks, candidate: _Candidate, artifact: Artifact) -> _Outcome:
        loader = candidate.loader
        refusal: VerificationResult = "refused"
        try:
            with frameworks.load(artifact, self.trust, loader, **candidate.manner(artifact)) as model:
                refusal = "failed"
                return _run(model) if self.run and loader.runs else ("loaded", None)
        except (MissingError, UntrustedError):
            raise
        except FrameworkError as error:
            return _ENDINGS.get(type(error), refusal), error.cause


def _run(model: Model) -> _Outcome:
    """Every method that inputs can be made for."""
    ran, obstacle = False, "it has no methods"
    for method in model.methods():
        try:
            ran |= bool(model.run_with_any_input(model.signature(method), Feed(), "ones"))
            obstacle = "the shapes of its inputs are not known"
        except (UsageError, RefusedError) as error:
            obstacle = str(error)
    return ("ran", None) if ran else ("loaded", f"not run: {obstacle}")
