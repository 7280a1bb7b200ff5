"""The model file: one safetensors file, with the model's description as JSON beside its arrays."""

import hashlib
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from pydantic import TypeAdapter, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from treatwise.arrays import Array
from treatwise.atomic import write_atomically
from treatwise.errors import TreatwiseError

T = TypeVar("T")

FORMAT = "treatwise model"
VERSION = 1
_DESCRIPTION = "description"
_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def _as_arrays(model: Any, kind: Any = None) -> dict[str, Array]:
    arrays: dict[str, Array] = {}
    description = _adapter(kind or type(model)).dump_json(model, context=arrays, warnings="error")
    arrays[_DESCRIPTION] = np.frombuffer(description, dtype=np.uint8)
    return arrays


def model_digest(model: Any) -> str:
    return digest(_as_arrays(model))


def is_model_file(path: Path) -> bool:
    """Whether `path` begins as a safetensors file does, which even a damaged model's will."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(16)[4:9] == b"\0\0\0\0{"


def write_model_file(path: Path, model: Any, kind: Any = None) -> None:
    """Write any fitted value, whose type is `kind` if that is more than its class."""
    arrays = _as_arrays(model, kind)
    metadata = {"format": FORMAT, "version": str(VERSION), "sha256": digest(arrays)}
    write_atomically(path, save(arrays, metadata))


def read_model_file(path: Path, kind: type[T]) -> T:
    """Read what `write_model_file` wrote. Nothing in the file is run."""
    if not path.is_file():
        raise TreatwiseError("there is no such model file.", "Write one with `treatwise fit`.", file=path)
    damaged = TreatwiseError(
        "this is not a treatwise model file, or it is damaged.",
        "Copy it again, or refit the model.",
        file=path,
    )
    try:
        with safe_open(path, framework="numpy") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != FORMAT:
                raise damaged
            if int(metadata["version"]) > VERSION:
                raise TreatwiseError(
                    f"this model file has format {metadata['version']}, and this treatwise reads up to {VERSION}.",
                    "Upgrade treatwise.",
                    file=path,
                )
            arrays = {name: file.get_tensor(name) for name in file.offset_keys()}
        if digest(arrays) != metadata["sha256"]:
            raise damaged
        return _adapter(kind).validate_json(arrays[_DESCRIPTION].tobytes(), context=arrays)
    except OSError as error:
        raise TreatwiseError(f"cannot be read ({error}).", "Check its permissions.", file=path) from error
    except (SafetensorError, ValidationError, KeyError, TypeError, ValueError) as error:
        raise damaged from error


def digest(arrays: Mapping[str, Array]) -> str:
    """A SHA-256 of named arrays: their names, types, shapes and contents."""
    hashed = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        hashed.update(f"{name} {array.dtype.str} {array.shape}".encode())
        hashed.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return hashed.hexdigest()
