"""Fixtures for the tests of tables."""

import pandas as pd
import pyarrow as pa
import pytest


@pytest.fixture(params=["pandas", "polars", "pyarrow"])
def make_frame(request):
    """Build a frame of each supported library from a dict of columns."""
    if request.param == "polars":
        return pytest.importorskip("polars").DataFrame
    return pd.DataFrame if request.param == "pandas" else pa.table
