"""Independent jobs, spread over the cores."""

from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import TypeVar

from treatwise.progress import track

T = TypeVar("T")
R = TypeVar("R")

_inside_job: ContextVar[bool] = ContextVar("inside_job", default=False)


def run_all(job: Callable[[T], R], items: Iterable[T], description: str = "") -> list[R]:
    """Return `job(item)` for every item, in order. A `description` gives the work a progress bar.

    Jobs run on threads, since LightGBM, JAX and NumPy release the interpreter lock. Each job should use
    one core and its own seed, so that results do not depend on the machine. Jobs that a job starts run
    one after another.
    """
    items = list(items)
    if _inside_job.get():
        return [job(item) for item in items]
    from joblib import Parallel, delayed
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1, user_api="blas"):
        pool = Parallel(n_jobs=-1, prefer="threads", return_as="generator", batch_size=1)
        return list(track(pool(delayed(_run)(job, item) for item in items), description, len(items)))


def _run(job: Callable[[T], R], item: T) -> R:
    token = _inside_job.set(True)
    try:
        return job(item)
    finally:
        _inside_job.reset(token)
