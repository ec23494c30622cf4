"""The whole matrix of a relation, for the algorithms that need one."""

from __future__ import annotations

from gran_gpu.engine.dense import check_matrix
from gran_gpu.relations.matrices import validate_similarities
from gran_gpu.relations.placement import Placement
from gran_gpu.relations.relation import DenseRelation, Relation
from gran_gpu.utils.arrays import get_dtype_name, get_namespace
from gran_gpu.utils.types import Array


def get_matrix(relation: Relation) -> Array:
    """Return the stored matrix of a dense relation, which must not be modified, or compute a new one."""
    if isinstance(relation, DenseRelation):
        return relation._matrix
    relation._placement.check_matrix_fits(relation.shape, relation._dtype, "hierarchy")
    return relation._compute_rows(relation._get_all_indices())


def validate_matrix(matrix: Array, relation: Relation) -> tuple[Array, float]:
    """Validate the cells of the matrix of ``relation``, and return it with its asymmetry. Valid cells take one read."""
    if not (check := check_matrix(matrix)).in_range:
        matrix = validate_similarities(
            matrix, "relation", relation._source if isinstance(relation, DenseRelation) else matrix
        )
        check = check_matrix(matrix)
    return matrix, check.asymmetry


def allocate_result(shape: tuple[int, int], template: Array, placement: Placement) -> Array:
    """Allocate an uninitialized matrix with the device and the dtype of ``template``, if it fits."""
    placement.check_matrix_fits(shape, get_dtype_name(template), "hierarchy")
    return get_namespace(template).empty(shape, dtype=template.dtype, device=template.device)
