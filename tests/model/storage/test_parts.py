from dataclasses import dataclass

import numpy as np
import pytest

from treatwise.arrays import Array
from treatwise.model.storage.file import Stored, read_model_file, write_model_file
from treatwise.model.storage.parts import Field, Part


@dataclass(frozen=True)
class Before:
    weights: Array


@dataclass(frozen=True)
class Renamed:
    coefficients: Array


def test_an_attribute_is_renamed_without_changing_any_file(tmp_path):
    before, after = Stored(Before, Part("weights")), Stored(Renamed, Part(weights=Field("coefficients")))
    write_model_file(tmp_path / "old", Before(np.arange(3)), before)
    renamed, digest = read_model_file(tmp_path / "old", after)
    assert renamed.coefficients.tolist() == [0, 1, 2]
    write_model_file(tmp_path / "new", renamed, after)
    assert read_model_file(tmp_path / "new", before)[1] == digest


def test_an_attribute_that_the_schema_lacks_is_never_written(tmp_path):
    with pytest.raises(NotImplementedError, match="coefficients"):
        write_model_file(tmp_path / "new", Renamed(np.arange(3)), Stored(Renamed, Part("weights")))
