"""Asking again, and giving up on a store."""

import random
import time
from collections.abc import Callable
from typing import TypeVar

from modelindex.errors import UnreadableError
from modelindex.storage.cloud.failures import CredentialsError, Retry, StoreDownError, StoreError

T = TypeVar("T")

TRIES = 7
FIRST_PAUSE, LONGEST_PAUSE = 0.1, 5.0
SECONDS = 20.0
"""After this long, a request that has failed twice is not made again."""
SECONDS_IF_BUSY = 120.0
"""How long a store is waited for that asks to slow down."""
FAILED_OBJECTS = 8
"""Fewer may be the objects' own fault."""


class Retries:
    """Of all the requests to one bucket. Threads may share it."""

    def __init__(self, url: str) -> None:
        self._url, self._down = url, ""
        self._answered = 0.0
        self._failed: dict[str, float] = {}
        """The keys that have failed for good since the last answer, and when each was first asked for."""

    def run(self, key: str, request: Callable[[], T]) -> T:
        started, tries = time.monotonic(), 0
        while not self._down:
            tries += 1
            try:
                result = request()
            except UnreadableError as error:
                retry = error.retry if isinstance(error, StoreError) else "never"
                if _is_worth_repeating(retry, tries, time.monotonic() - started):
                    time.sleep(min(LONGEST_PAUSE, FIRST_PAUSE * 2 ** (tries - 1)) * random.uniform(0.5, 1))
                    continue
                if retry == "never" and not isinstance(error, CredentialsError):
                    self._note_answer()
                else:
                    self._note_failure(key, started, error)
                if not self._down:
                    raise
            else:
                self._note_answer()
                return result
        raise StoreDownError(self._down)

    def _note_answer(self) -> None:
        self._answered, self._failed = time.monotonic(), {}

    def _note_failure(self, key: str, started: float, error: UnreadableError) -> None:
        if started < self._answered:  # the store served others meanwhile
            return
        failed = self._failed
        failed[key] = started
        is_lasting = isinstance(error, CredentialsError) or time.monotonic() - min(failed.copy().values()) >= SECONDS
        if len(failed) >= FAILED_OBJECTS and is_lasting:
            self._down = f"gave up on {self._url}, where every request fails: {error}"


def _is_worth_repeating(retry: Retry, tries: int, seconds: float) -> bool:
    if retry == "patiently":
        return seconds < SECONDS_IF_BUSY
    return retry == "soon" and tries < TRIES and (tries == 1 or seconds < SECONDS)
