"""Errors that have an HTTP status of their own. Any other `TreatwiseError` is a 422."""

from collections.abc import Sequence

from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError

from treatwise.errors import TreatwiseError


class Refusal(TreatwiseError):
    def __init__(self, status: int, problem: str, remedy: str = "") -> None:
        super().__init__(problem, remedy)
        self.status = status


class Questions(Refusal):
    """Nothing was saved, because the caller asked to be questioned first about what may be a slip."""

    def __init__(self, questions: Sequence[str]) -> None:
        super().__init__(
            409, " ".join(questions), "Nothing was saved. If it is right, send it without `ask`."
        )
        self.questions = tuple(questions)


def status_of(error: TreatwiseError) -> int:
    return error.status if isinstance(error, Refusal) else 422


def as_error(error: Exception) -> TreatwiseError:
    """Our own error as it is, or pydantic's as one that names the field and does not repeat its value."""
    if isinstance(error, TreatwiseError):
        return error
    assert isinstance(error, ValidationError | RequestValidationError)
    first = error.errors()[0]
    place = ".".join(str(key) for key in first["loc"] if key != "body" and "constrained-" not in str(key))
    return TreatwiseError(f"{place or 'The body'}: {first['msg'].removeprefix('Value error, ')}.")
