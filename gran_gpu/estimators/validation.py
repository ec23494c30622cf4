"""Input checks that keep scikit-learn's conventions, yet let text, missing values and device arrays through."""

from __future__ import annotations

import numpy as np
from array_api_compat import is_array_api_obj
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import validate_data

from gran_gpu.data.naming import Columns
from gran_gpu.data.table import Table, TableLike
from gran_gpu.data.types import TargetLike
from gran_gpu.errors import InputError


def validate_input(estimator: BaseEstimator, X: TableLike, *, reset: bool) -> TableLike:
    """Return ``X`` as a frame or a 2-D array. Its column count and names are recorded if ``reset``, else checked."""
    if isinstance(X, Table):
        hint = "Pass a frame or an array, such as read_sheet(path).frame from gran_gpu.data.files."
        raise InputError(f"X is a Table, which {type(estimator).__name__} does not take.", hint=hint)
    is_on_device = is_array_api_obj(X) and not isinstance(X, np.ndarray)
    if not (is_on_device or hasattr(X, "columns") or issparse(X) or isinstance(X, np.ma.MaskedArray)):
        array = np.asarray(X)
        if array.dtype.kind == "U":  # one text cell would turn the numbers beside it into text
            array = np.asarray(X, dtype=object)
        X = check_array(array, dtype=None, ensure_all_finite=False, estimator=estimator)
    return validate_data(estimator, X, reset=reset, skip_check_array=True)


def require_target(estimator: BaseEstimator, y: TargetLike | None) -> None:
    """Raise `InputError` if ``y`` is None, in the words that scikit-learn's checks expect."""
    if y is None:
        raise InputError(f"{type(estimator).__name__} requires y to be passed, but the target y is None.")


def build_training_table(
    estimator: BaseEstimator,
    X: TableLike,
    y: TargetLike | None = None,
    *,
    weights: ArrayLike | None = None,
    nominal: Columns | None = None,
) -> Table:
    """Build the table to fit on, and set the estimator's ``n_features_in_`` and ``feature_names_in_``."""
    return Table(validate_input(estimator, X, reset=True), y, weights=weights, nominal=nominal)


def add_table_tags(tags: Tags) -> Tags:
    """Declare the input that a `Table` accepts."""
    tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
    return tags
