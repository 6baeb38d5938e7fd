"""Converts MapReduce settings to the arrays that the model takes."""

from collections.abc import Sequence

import numpy as np

from simulator.hadoop.mapreduce.parameters import PARAMETERS
from simulator.hadoop.parameter import Settings
from simulator.modelling.batch import Array


def build_batch(rows: Sequence[Settings]) -> dict[str, Array]:
    """Return one array for each parameter. All `rows` must name the same parameters."""
    return {
        name: np.array([PARAMETERS[name].encode(row[name]) for row in rows]) for name in rows[0]
    }
