"""A process pool that restarts after a worker crash, and whose workers exit with the parent."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from itertools import islice

_MAX_PENDING_PER_WORKER = 8


class RestartingProcessPool:
    def __init__(self, process_count: int) -> None:
        self._max_pending = process_count * _MAX_PENDING_PER_WORKER
        # Prevent thread oversubscription. Workers read these variables at startup.
        for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
            os.environ.setdefault(name, "1")
        context = multiprocessing.get_context("spawn")
        self._create_executor = partial(ProcessPoolExecutor, process_count, context, _init_worker)
        self._executor = self._create_executor()

    def map_items[Item, Result](
        self,
        function: Callable[[Item], Result],
        items: Iterable[Item],
        crash_result: Result | None = None,
    ) -> Iterator[Result]:
        """Yield results in order. A worker crash yields `crash_result`, or raises if it is None."""

        def submit_item(item: Item) -> Future[Result]:
            try:
                return self._executor.submit(function, item)
            except BrokenProcessPool as error:
                future: Future[Result] = Future()
                future.set_exception(error)
                return future

        iterator = iter(items)
        pending: deque[tuple[Item, Future[Result]]] = deque()
        while True:
            for item in islice(iterator, self._max_pending - len(pending)):
                pending.append((item, submit_item(item)))
            if not pending:
                return
            if not isinstance(pending[0][1].exception(), BrokenProcessPool):
                yield pending.popleft()[1].result()
                continue
            # Any pending item may have caused the crash, so retry each in isolation.
            self._restart_executor()
            while pending:
                try:
                    yield submit_item(pending.popleft()[0]).result()
                except BrokenProcessPool:
                    if crash_result is None:
                        raise
                    self._restart_executor()
                    yield crash_result

    def close(self) -> None:
        self._executor.shutdown(cancel_futures=True)

    def _restart_executor(self) -> None:
        self.close()
        self._executor = self._create_executor()


def _init_worker() -> None:
    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()
