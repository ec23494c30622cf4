"""Dense kernel matrices for many attribute subsets and widths."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Literal

from gran_gpu.data.naming import Columns
from gran_gpu.data.table import TableLike, as_table
from gran_gpu.engine.devices import use_input_device
from gran_gpu.engine.pairwise import compute_tiles
from gran_gpu.engine.types import SubsetBatch
from gran_gpu.errors import InputError
from gran_gpu.measures.profiles import select_subsets, validate_positive_numbers
from gran_gpu.messages import Parameter
from gran_gpu.preprocessing.options import AttributeWeights, DistanceOptions, resolve_attribute_weights
from gran_gpu.relations.features import FeatureSource
from gran_gpu.relations.kernel import compute_radius, validate_kernel_options
from gran_gpu.utils.arrays import get_namespace
from gran_gpu.utils.types import Array, DivergenceName, KernelName, MetricName, ScaleName

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


@use_input_device
def compute_kernel_matrices(
    data: TableLike,
    *,
    queries: TableLike | None = None,
    subsets: Iterable[Columns] | None = None,
    widths: ArrayLike | None = None,
    attributes: Columns | None = None,
    attribute_weights: AttributeWeights | None = None,
    kernel: KernelName = "gaussian",
    width: float | Literal["auto"] = "auto",
    threshold: float | None = None,
    radius: float | None = None,
    metric: MetricName = "euclidean",
    scale: ScaleName = "minmax",
    divergence: DivergenceName = "bhattacharyya",
) -> Array:
    """Compute the matrix of `kernel_relation` for many attribute subsets and widths, in one pass over the pairs.

    Parameters
    ----------
    data : Table, array or frame
        The objects.
    queries : Table, array or frame, optional
        Rows with the columns of ``data``, which supplies the scaling, the categories and the automatic width. The
        default is the objects themselves.
    subsets : iterable of sequences of str or int, optional
        The attribute subsets, instead of ``attributes``.
    widths : array-like, optional
        The kernel widths, instead of ``width``.
    attributes, attribute_weights, kernel, width, threshold, radius, metric, scale, divergence
        As in `kernel_relation`.

    Returns
    -------
    array of shape (subsets, widths, queries, objects)
        The first axis is absent if ``subsets`` is None, and the second if ``widths`` is. If the array cannot fit,
        `TooLargeError` is raised before it is allocated.

    Examples
    --------
    >>> compute_kernel_matrices([[0.0], [1.0], [4.0]], queries=[[2.0]], widths=[0.5, 1], kernel="linear")
    array([[[0.  , 0.5 , 0.  ]],
    <BLANKLINE>
           [[0.5 , 0.75, 0.5 ]]])
    """
    validate_kernel_options(kernel, threshold, radius)
    if widths is not None and (radius is not None or width != "auto"):
        alternative = Parameter("width" if radius is None else "radius")
        raise InputError(Parameter("widths"), " and ", alternative, " are alternatives. Pass only one.")
    width_list = None if widths is None else validate_positive_numbers("widths", widths)
    table, options = as_table(data), DistanceOptions(scale, metric, divergence)
    if subsets is None:
        source = FeatureSource.from_arguments(table, attributes, options, attribute_weights)
        batch = SubsetBatch(range(len(source.attributes)))
    else:
        encoded_attributes, _, batch = select_subsets(table, attributes, subsets)
        factors = resolve_attribute_weights(attribute_weights, table.names, table._get_attribute_indices())
        source = FeatureSource.from_table(table, encoded_attributes, options, factors)
    query_table, placement = source.read_queries(queries)
    shape = (
        *([] if subsets is None else [len(batch.extensions)]),
        *([] if width_list is None else [len(width_list)]),
        len(table if query_table is None else query_table),
        len(table),
    )
    placement.check_matrix_fits(shape, source.resolve_dtype(placement), "kernel_relation")
    with placement.activate():
        features, query_features = source.encode_with_queries(query_table, placement)
        xp, values = get_namespace(features.values), features.values
        # The columns that only the queries need would change the sample that the automatic width comes from.
        width_list = width_list or [source.resolve_width(width, features if query_table is None else None)]
        if threshold == 0:
            return placement.convert_result(xp.ones(shape, dtype=values.dtype, device=values.device))
        if radius is not None:
            width_list = [radius]
        elif threshold is not None:
            width_list = [compute_radius(kernel, each_width, threshold) for each_width in width_list]
        function = kernel if radius is None and threshold is None else "within"
        matrices = compute_tiles(features, batch, function, width_list, queries=query_features)
        return placement.convert_result(xp.reshape(matrices, shape))
