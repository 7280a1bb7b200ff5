"""Treatment decisions from patient records: usual practice, a plan, and how far to trust each."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from treatwise.api import describe as describe
    from treatwise.api import evaluate as evaluate
    from treatwise.api import fit as fit
    from treatwise.api import simulate as simulate
    from treatwise.checking import check as check
    from treatwise.errors import TreatwiseError as TreatwiseError
    from treatwise.model.model import Model as Model
    from treatwise.model.model import load_model as load_model
    from treatwise.parallel import on_cluster as on_cluster
    from treatwise.progress import showing_progress as showing_progress
    from treatwise.records.read import read_records as read_records
    from treatwise.study import load_study as load_study
    from treatwise.study import parse_study as parse_study

# Each name is imported on first use, so that a command loads only the libraries that it needs.
_MODULES = {
    "Model": "model.model",
    "TreatwiseError": "errors",
    "check": "checking",
    "describe": "api",
    "evaluate": "api",
    "fit": "api",
    "load_model": "model.model",
    "load_study": "study",
    "on_cluster": "parallel",
    "parse_study": "study",
    "read_records": "records.read",
    "showing_progress": "progress",
    "simulate": "api",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'treatwise' has no attribute '{name}'")
    return getattr(import_module(f"treatwise.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
