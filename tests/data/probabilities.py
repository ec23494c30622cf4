"""Access to the stored probabilities of a table, for assertions."""

import numpy as np

from gran_gpu.data.storage import take_indices
from gran_gpu.utils.arrays import to_host


def get_probabilities(table, attribute):
    """Return the (objects, outcomes) probabilities of a set or distribution attribute."""
    codes = to_host(table._get_columns([attribute]))[0].astype(np.intp)
    return take_indices(table.schema.types[attribute].probabilities, codes, 0)
