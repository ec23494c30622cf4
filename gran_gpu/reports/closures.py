"""What a transitive closure changed, with the matrix if it is small."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from gran_gpu.reports.layout import Grid, Report
from gran_gpu.utils.text import format_count, shorten_text

if TYPE_CHECKING:
    import numpy as np

    from gran_gpu.closure.changes import ClosureChanges
    from gran_gpu.utils.types import TNormName

MAX_PRINTED_OBJECTS = 10
_PATH_STRENGTHS = {
    "min": "the minimum of its similarities",
    "product": "the product of its similarities",
    "lukasiewicz": "1 minus the sum of its dissimilarities",
    "cos": "the cosine of the sum of its angles",
}


def build_closure_report(
    relation: np.ndarray, closure: np.ndarray, changes: ClosureChanges, tnorm: TNormName, labels: Sequence[str] | None
) -> Report:
    """Describe ``changes``, with the objects named by ``labels`` or else by their indices."""
    object_count = len(closure)
    names = [shorten_text(name, 16) for name in labels or range(object_count)]
    report: Report = [
        f"Computed the max-{tnorm} closure of {format_count(object_count, 'object')}. Each cell is the strength of the "
        f"strongest path between its two objects. A path's strength is {_PATH_STRENGTHS[tnorm]}."
    ]
    if changes.max_increase_index is None:
        report.append("No cell increased: the matrix was already transitive.")
    else:
        row, column = changes.max_increase_index
        report.append(
            f"{changes.n_raised:,} of {format_count(object_count**2, 'cell')} increased. The largest increase is in "
            f"row {names[row]}, column {names[column]}: from {relation[row, column]:.4g} to {closure[row, column]:.4g}."
        )
    if object_count <= MAX_PRINTED_OBJECTS:
        report.append(Grid(("", *names), [(name, *cells) for name, cells in zip(names, closure, strict=True)]))
    return report
