import json
import random
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

import treatwise
from tests import small_registry
from treatwise import TreatwiseError, load_model
from treatwise.model.storage.schema import VERSION


@pytest.fixture(scope="module")
def saved(small_model, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "small.model"
    small_model.save(path)
    return path


def test_another_process_on_reordered_data_predicts_the_same_without_the_training_libraries(
    small_model, small_study, saved, tmp_path
):
    shuffled = {
        name: random.Random(0).sample(rows, len(rows)) for name, rows in small_registry.generate().items()
    }
    script = """
import sys, treatwise
for each in treatwise.load_model(sys.argv[1]).recommend(treatwise.load_study(sys.argv[2])):
    print(each.as_json())
assert not {"jax", "lightgbm", "sklearn"} & set(sys.modules)
"""
    command = [sys.executable, "-c", script, saved, small_registry.write(tmp_path, shuffled)]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    expected = small_model.recommend(treatwise.load_study(small_study))
    assert [json.loads(line) for line in lines] == [each.as_dict() for each in expected]


def test_the_version_survives_saving(small_model, saved):
    assert load_model(saved).version == small_model.version


def test_it_holds_no_id_and_no_path(saved, small_study):
    content = saved.read_bytes()
    assert b"scan" in content
    assert b"P0-0" not in content
    assert small_study.parent.name.encode() not in content


@given(st.floats(0, 1, exclude_max=True), st.booleans())
def test_any_damage_is_refused_clearly(saved, place, cut):
    content, damaged = bytearray(saved.read_bytes()), saved.with_name("damaged.model")
    at = int(place**8 * len(content))
    content[at] ^= 0x55
    damaged.write_bytes(content[:at] if cut else content)
    with pytest.raises(TreatwiseError, match="damaged"):
        load_model(damaged)


def test_a_newer_format_asks_for_an_upgrade(saved, tmp_path):
    (tmp_path / "newer").write_bytes(
        saved.read_bytes().replace(b'"version":"%d"' % VERSION, b'"version":"9"')
    )
    with pytest.raises(TreatwiseError, match=r"format 9.*Upgrade"):
        load_model(tmp_path / "newer")


def test_other_files_are_refused(small_study, tmp_path):
    with pytest.raises(TreatwiseError, match="not a treatwise model"):
        load_model(small_study)
    with pytest.raises(TreatwiseError, match="no such model"):
        load_model(tmp_path)
