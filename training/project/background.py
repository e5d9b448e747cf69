"""The one thread that runs networks: the jobs that it is handed, and between them the pictures that wait."""

import logging
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from synthgen.common.errors import InputError
from training.project.project import Project
from training.project.results import Results

_Result = TypeVar("_Result")


class Background:
    def __init__(self, project: Project) -> None:
        self.project = project
        self.activity: str | None = None  # the job that is running
        self.problem: str | None = None  # why nothing can be counted
        self._failures: dict[str, tuple[str | None, str]] = {}  # by picture: the key that failed, and why
        self._jobs: deque[tuple[str, Callable[[], Any], Future[Any]]] = deque()
        self._focus: str | None = None
        self._wakeup, self._stopped = threading.Event(), False
        self._thread = threading.Thread(target=self._work, daemon=True)  # Ctrl-C must not wait for a count

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopped = True
        self.wake()
        self._thread.join()

    def wake(self, focus: str | None = None) -> None:
        """Look for pictures to count, from `focus` on."""
        self._focus = focus or self._focus
        self._wakeup.set()

    def retry(self) -> None:
        self.problem, self._failures = None, {}
        self.wake()

    def run(self, activity: str, job: Callable[[], _Result]) -> _Result:
        """Waits for the picture in hand, and then for the job."""
        future: Future[_Result] = Future()
        self._jobs.append((activity, job, future))
        self.wake()
        return future.result()

    def failure(self, name: str) -> str | None:
        """Why a picture could not be counted as it is now."""
        failed = self._failures.get(name)
        return failed[1] if failed and failed[0] == self._key(name) else None

    def _key(self, name: str) -> str | None:
        try:
            return self.project[name].results().key
        except (InputError, OSError):
            return None

    def _work(self) -> None:
        while not self._stopped:
            self._wakeup.clear()
            if self._jobs:
                self._run_job(*self._jobs.popleft())
            elif self.problem or not self._count_next():
                self._wakeup.wait()

    def _run_job(self, activity: str, job: Callable[[], Any], future: Future[Any]) -> None:
        self.activity = activity
        try:
            future.set_result(job())
        except Exception as error:
            future.set_exception(error)
        self.activity = None

    def _count_next(self) -> bool:
        """False if no picture waits."""
        try:
            import training.project.adding  # noqa: F401  (now, so that the first correction does not wait for torch)

            rows = self.project.rows()
        except Exception as error:
            self.problem = _explained(error)
            return False
        start = next((index for index, row in enumerate(rows) if row.name == self._focus), 0)
        waiting = (row.name for row in rows[start:] + rows[:start] if row.counts is None)
        if not (name := next((name for name in waiting if not self.failure(name)), None)):
            return False
        key = self._key(name)
        try:
            results = self.project[name].results()
            if self._can_count(results):
                self.project.row(name, results)
                results.preview("screen")
                results.preview("thumbnail")
        except Exception as error:  # one picture must not stop the others
            self._failures[name] = key, _explained(error)
        return True

    def _can_count(self, results: Results) -> bool:
        """A failed download is the whole project's problem, and is not tried again for each picture."""
        from training.networks.loading import load_detector

        if results.is_counted:
            return True
        weights = results.method.weights
        try:
            load_detector(self.project.store.home / weights if weights else None)
        except InputError as error:
            self.problem = str(error)
        return not self.problem


def _explained(error: Exception) -> str:
    if not isinstance(error, InputError | OSError):
        logging.getLogger(__name__).error("counting failed", exc_info=error)
    return str(error) or type(error).__name__
