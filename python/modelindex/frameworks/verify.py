"""`verify`: offer indexed models to the real loaders, and keep their answers."""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal, NamedTuple

import duckdb

from modelindex.errors import BusyError, FrameworkError, ModelIndexError, QueryError, RefusedError, UsageError
from modelindex.frameworks.probe.feeds import Feed
from modelindex.frameworks.process.launcher import CrashError, Environment, LimitError, MissingError
from modelindex.frameworks.process.loading import LOADERS, Frameworks, Model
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


_Outcome = tuple[VerificationResult | Literal["skipped"], str | None]
_Known = dict[tuple[int, str], tuple[VerificationResult, str | None]]
"""The result and message, by entry and release."""


def verify(
    warehouse: PathLike | None = None,
    *,
    where: str | None = None,
    run: bool = False,
    again: bool = False,
    jobs: int | None = None,
    environment: Environment | None = None,
    trust: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> list[Verdict]:
    """Load the models that `where`, a condition on `artifacts`, picks; with `run`, run them too. Sorted by path."""
    jobs = count_jobs(jobs)
    store = Store(warehouse)
    candidates, known = _select(store, where, run)
    verdicts: list[Verdict] = []
    by_framework: dict[str, list[_Candidate]] = defaultdict(list)
    for candidate in candidates:
        by_framework[LOADERS[candidate.format].framework].append(candidate)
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


def _select(store: Store, where: str | None, run: bool) -> tuple[list[_Candidate], _Known]:
    """What a limit stopped is tried again: the machine may have been busy."""
    with connect(store.folder) as connection:
        try:
            # The condition has a line to itself, since an error quotes the line that it is in.
            rows = connection.execute(
                f"""SELECT {", ".join(_Candidate._fields)} FROM stored.live_artifacts AS artifacts
                    WHERE list_contains($formats, format) AND (\n{where or "true"}\n) ORDER BY path""",
                {"formats": list(LOADERS)},
            ).fetchall()
        except duckdb.Error as error:
            raise QueryError(f"--where takes a condition on the table artifacts: {explain(error)}") from None
        stored = connection.execute(
            """SELECT entry, framework_version, result, message FROM stored.latest_verifications
               WHERE result <> 'stopped' AND (result <> 'loaded' OR run_asked OR NOT $run)""",
            {"run": run},
        ).fetchall()
    if not rows:
        picked = "--where picks" if where else "the warehouse has"
        raise UsageError(f"nothing was verified: {picked} no model that modelindex has a loader for")
    return [_Candidate(*row) for row in rows], {
        (entry, version): (result, text) for entry, version, result, text in stored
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
        loader = LOADERS[candidate.format]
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
            for model in models:
                if found := known.get((model.entry, version)):
                    yield model, Verdict(model.path, *found, self.framework, version, earlier=True)
            idle = deque(pool)
            threads = stack.enter_context(ThreadPoolExecutor(self.workers))
            for frameworks in pool:
                stack.callback(frameworks.stop)
            stack.callback(threads.shutdown, wait=False, cancel_futures=True)
            pending = {threads.submit(self._take_turn, idle, m): m for m in models if (m.entry, version) not in known}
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
            outcome = self._try(frameworks, artifact)
            # The model before it may have left the process in a bad state. This one is new.
            return self._try(frameworks, artifact) if outcome[0] == "crashed" else outcome
        except ModelIndexError as error:
            return "skipped", error.cause if isinstance(error, FrameworkError) else str(error)
        finally:
            idle.appendleft(frameworks)

    def _try(self, frameworks: Frameworks, artifact: Artifact) -> _Outcome:
        refusal: VerificationResult = "refused"
        try:
            with frameworks.load(artifact, self.trust, unaided=True) as model:
                refusal = "failed"
                return _run(model) if self.run and LOADERS[str(artifact.format)].runs else ("loaded", None)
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
