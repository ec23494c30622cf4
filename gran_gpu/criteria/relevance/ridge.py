"""Kernel ridge regression on landmark rows, in the array API. Nearly all its work is matrix products."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gran_gpu.engine.devices import CACHE_TILE_CELLS, split_rows
from gran_gpu.engine.threads import map_parallel
from gran_gpu.utils.arrays import convert_like, get_namespace
from gran_gpu.utils.types import Array

# Added to squared distances. It rounds the peak of the kernel, or else noise attributes would help by doing so.
_SMOOTHING = 0.03
# Added to the diagonal of the landmarks' kernel matrix, which equal landmarks would make singular.
_JITTER = 1e-4


class Rows(NamedTuple):
    """Device arrays that describe some rows of the sample."""

    points: Array
    """The weighted columns, with shape (rows, columns)."""
    targets: Array
    """Shape (rows, outputs)."""
    weights: Array


class Moments(NamedTuple):
    """Weighted sums over rows, of products of their similarities ``k`` to the landmarks and their targets ``y``."""

    gram: Array
    """``k kᵀ``, with shape (landmarks, landmarks)."""
    cross: Array
    """``k [1, y]ᵀ``, with shape (landmarks, 1 + outputs)."""
    totals: Array
    """``[1, y]``, with shape (1, 1 + outputs)."""


def combine_moments(terms: Sequence[Moments], coefficients: np.ndarray) -> Moments:
    """Stack one sum of ``terms`` for each row of (sums, terms) ``coefficients``."""
    xp, matrix = get_namespace(terms[0].gram), convert_like(coefficients, terms[0].gram)
    return Moments(*(xp.tensordot(matrix, xp.stack(arrays), axes=1) for arrays in zip(*terms, strict=True)))


class LandmarkKernel:
    """The relation ``1 / (1 + distance)`` between any points and (landmarks, columns) ``landmarks``.

    It is positive definite, and fits as well as ``exp(-distance)`` at a fraction of the cost.
    """

    def __init__(self, landmarks: Array) -> None:
        xp = get_namespace(landmarks)
        squared_norms = xp.sum(landmarks * landmarks, axis=1, keepdims=True)
        self.landmarks = landmarks
        self._factors = xp.concat([-2 * landmarks, xp.ones_like(squared_norms), squared_norms + _SMOOTHING], axis=1).T

    def map_chunks[Result](self, function: Callable[[slice, Array], Result], points: Array) -> Iterator[Result]:
        """Yield ``function`` of each chunk of rows and their (rows, landmarks) distances, in order."""
        xp = get_namespace(points)
        squared_norms = xp.sum(points * points, axis=1, keepdims=True)
        augmented = xp.concat([points, squared_norms, xp.ones_like(squared_norms)], axis=1)
        chunks = split_rows(points.shape[0], self.landmarks.shape[0], points, CACHE_TILE_CELLS)
        return map_parallel(
            lambda chunk: function(chunk, xp.sqrt(augmented[chunk, :] @ self._factors)),
            chunks,
            points,
            label=None,
        )

    def compute_moments(self, rows: Rows) -> Moments:
        xp = get_namespace(rows.points)
        roots = xp.sqrt(rows.weights)[:, None]
        outputs = xp.concat([roots, rows.targets * roots], axis=1)

        def multiply_chunk(chunk: slice, distances: Array) -> tuple[Array, Array]:
            distances += 1
            similarities = roots[chunk, :] / distances
            return similarities.T @ similarities, similarities.T @ outputs[chunk, :]

        shapes = (self.landmarks.shape[0], self.landmarks.shape[0]), (self.landmarks.shape[0], outputs.shape[1])
        gram, cross = (xp.zeros(shape, dtype=roots.dtype, device=roots.device) for shape in shapes)
        for chunk_gram, chunk_cross in self.map_chunks(multiply_chunk, rows.points):
            gram += chunk_gram
            cross += chunk_cross
        return Moments(gram, cross, roots.T @ outputs)

    def fit(self, moments: Moments, penalties: np.ndarray) -> RidgeModel:
        """Solve for each of ``penalties``, or for each of stacked ``moments``. The intercept is not penalized."""
        xp, (gram, cross, totals) = get_namespace(moments.gram), moments
        similarity_sums, target_means = cross[..., :1], totals[..., 1:] / totals[..., :1]
        similarity_means = xp.matrix_transpose(similarity_sums) / totals[..., :1]
        identity = xp.eye(gram.shape[-1], dtype=gram.dtype, device=gram.device)
        norm_matrix = xp.concat([*self.map_chunks(lambda _, distances: 1 / (1 + distances), self.landmarks)])
        penalty_matrices = convert_like(penalties[:, None, None], gram) * (norm_matrix + _JITTER * identity)
        right_sides = cross[..., 1:] - similarity_sums * target_means
        matrices = gram - similarity_sums * similarity_means + penalty_matrices
        coefficients = xp.linalg.solve(
            matrices, xp.broadcast_to(right_sides, (matrices.shape[0], *right_sides.shape[-2:]))
        )
        return RidgeModel(self, coefficients, target_means - similarity_means @ coefficients)


@dataclass(frozen=True)
class RidgeModel:
    """Several fitted functions: one for each penalty or training set."""

    kernel: LandmarkKernel
    coefficients: Array
    """Shape (functions, landmarks, outputs)."""
    intercepts: Array
    """Shape (functions, 1, outputs)."""

    def predict(self, points: Array) -> Array:
        """Return predictions with shape (functions, rows, outputs)."""
        xp = get_namespace(points)
        chunks = self.kernel.map_chunks(lambda _, distances: (1 / (1 + distances)) @ self.coefficients, points)
        return xp.concat([*chunks], axis=1) + self.intercepts

    def compute_gradients(self, function_index: int, points: Array) -> Array:
        """Return the gradient of each output at each point, with shape (rows × outputs, columns)."""
        xp, landmarks, coefficients = (
            get_namespace(points),
            self.kernel.landmarks,
            self.coefficients[function_index, ...],
        )
        (landmark_count, output_count), column_count = coefficients.shape, points.shape[1]
        weighted_landmarks = xp.reshape(coefficients[:, :, None] * landmarks[:, None, :], (landmark_count, -1))

        def differentiate_chunk(chunk: slice, distances: Array) -> Array:
            slopes = 1 / ((1 + distances) ** 2 * distances)
            gradients = xp.reshape(slopes @ weighted_landmarks, (-1, output_count, column_count))
            return gradients - (slopes @ coefficients)[:, :, None] * points[chunk, None, :]

        return xp.reshape(xp.concat([*self.kernel.map_chunks(differentiate_chunk, points)]), (-1, column_count))
