"""Cross-validation folds, by patient."""

from hashlib import blake2b
from typing import Annotated

import numpy as np

from treatwise.arrays import Array
from treatwise.records.records import Records


def patient_folds(records: Records, count: int = 5, seed: int = 0) -> Annotated[Array, "patient"]:
    """Each patient's fold, from 0: the study's own, if it has a fold column.

    Otherwise patients are dealt into `count` folds in the order of a seeded hash of their ids, so that the
    folds differ in size by one at most, and depend on neither the order of rows nor the machine.
    """
    if "fold" in records.groups:
        return np.unique(records.groups["fold"].values, return_inverse=True)[1].astype(np.int32)
    digests = b"".join(blake2b(f"{seed}/{id}".encode(), digest_size=8).digest() for id in records.ids)
    folds = np.empty(len(records), dtype=np.int32)
    folds[np.argsort(np.frombuffer(digests, dtype="<u8"), kind="stable")] = np.arange(len(records)) % count
    return folds
