"""``gran closure``."""

from __future__ import annotations

__lazy_modules__ = ["gran_gpu.closure.changes", "gran_gpu.data.files", "numpy", "scipy.cluster.hierarchy"]

from typing import Annotated, cast, get_args

import numpy as np
import typer
from scipy.cluster.hierarchy import leaves_list

import gran_gpu as gg
from gran_gpu.cli.errors import print_notice
from gran_gpu.cli.options import FormatOptions, RunOptions, get_given_options, make_option
from gran_gpu.cli.running import prepare_run, present_result
from gran_gpu.closure.changes import summarize_closure
from gran_gpu.data.files import MATRIX_SUFFIXES, read_matrix, write_matrix
from gran_gpu.reports.closures import MAX_PRINTED_OBJECTS, build_closure_report
from gran_gpu.utils.types import TNormName
from gran_gpu.utils.validation import validate_choice

_MAX_JSON_OBJECTS = 100


def closure(
    matrix: Annotated[
        str, typer.Argument(metavar="MATRIX", help="Similarities from 0 to 1: .npy, delimited text or Excel.")
    ],
    *,
    tnorm: Annotated[
        str, make_option("NAME", "Combines the similarities along a path: min (default), product, lukasiewicz or cos.")
    ] = "min",
    output: Annotated[str | None, make_option("FILE", "Save the closure: .npy, .csv, .tsv or .xlsx.")] = None,
    file_format: FormatOptions,
    running: RunOptions,
) -> None:
    """Compute the transitive closure of a similarity matrix.

    Each cell is raised to the strength of the strongest path between its two objects.
    """
    validate_choice("tnorm", tnorm, get_args(TNormName.__value__))
    tnorm_name = cast("TNormName", tnorm)
    with prepare_run(running, matrix, output, MATRIX_SUFFIXES):
        relation, labels = read_matrix(matrix, **get_given_options(file_format))
        object_count = len(relation)
        print_notice(
            f"Read {matrix}: a {object_count:,} × {object_count:,} matrix {'with' if labels else 'without'} labels."
        )
        closed = gg.transitive_closure(relation, tnorm=tnorm_name)
        if output is not None:
            write_matrix(output, closed, labels, source=matrix)
            print_notice(f"Wrote {output}.")
        changes = summarize_closure(relation, closed, tnorm=tnorm_name)
        is_printed = object_count <= MAX_PRINTED_OBJECTS
        hints = [] if is_printed or output is not None else ["Save the matrix with --output."]
        present_result(
            running,
            lambda: [*build_closure_report(relation, closed, changes, tnorm_name, labels), *hints],
            lambda: {
                "n_objects": object_count,
                "tnorm": tnorm,
                "labels": labels,
                "was_transitive": not changes.n_raised,
                "n_raised": changes.n_raised,
                "largest_rise": changes.max_increase,
                "largest_rise_at": changes.max_increase_index,
                "closure": closed if object_count <= _MAX_JSON_OBJECTS else None,
            },
            lambda plots: plots.plot_matrix(
                {"input": relation, f"closure ({tnorm})": closed},
                labels,
                None if is_printed else _order_objects(closed),
            ),
        )


def _order_objects(similarities: np.ndarray) -> np.ndarray:
    """Return the object indices in an order in which mutually similar objects are adjacent."""
    symmetric = np.minimum(similarities, similarities.T)
    np.fill_diagonal(symmetric, 1)
    return leaves_list(gg.hierarchy(symmetric).to_linkage())
