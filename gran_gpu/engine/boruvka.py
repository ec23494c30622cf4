"""Borůvka's algorithm for a minimum spanning tree, which needs only each object's nearest in another component."""

from __future__ import annotations

from collections.abc import Callable

from gran_gpu.engine.types import SpanningTree
from gran_gpu.errors import BackendError
from gran_gpu.progress import track_progress
from gran_gpu.utils.arrays import get_namespace, scatter_values, segment_min
from gran_gpu.utils.types import Array

type NearestSearch = Callable[[Array, Array, Array], tuple[Array, Array]]
"""From (components, query indices, limits) to each query's shortest length to another component, and the lowest
object at that length. Where that is infinite or exceeds the query's limit, it may return a lower bound and -1."""


def run_boruvka(find_nearest: NearestSearch, object_count: int, template: Array) -> SpanningTree:
    """Compute the minimum spanning tree under symmetric lengths, with the dtype and device of ``template``."""
    xp, no_edge = get_namespace(template), object_count * object_count
    forest = _SpanningForest(find_nearest, object_count, template)
    edges = [forest.known_edges]
    with track_progress("Joining objects", max(1, (object_count - 1).bit_length())) as advance:
        while (component_count := forest.component_count) > 1:
            sources, partners, lengths = forest.find_candidate_edges()
            source_components = xp.take(forest.components, sources)
            min_lengths = segment_min(lengths, source_components, component_count, xp.inf)
            # Ordering equal lengths by their ends keeps the chosen edges free of cycles.
            edge_keys = xp.minimum(sources, partners) * object_count + xp.maximum(sources, partners)
            edge_keys = xp.where(lengths == xp.take(min_lengths, source_components), edge_keys, no_edge)
            chosen_keys = segment_min(edge_keys, source_components, component_count, no_edge)
            if xp.any((min_lengths < xp.inf) & (chosen_keys == no_edge)):
                raise BackendError(
                    "The spanning tree is inconsistent: a component has a finite edge, but none equals its minimum.",
                    hint="The array library computed a wrong minimum. Run `gran doctor --verify`.",
                )
            if not sources.shape[0]:  # the remaining components are infinitely far apart
                objects = xp.arange(object_count, device=template.device)
                first_objects = segment_min(objects, forest.components, component_count, object_count)
                edges.append(SpanningTree(first_objects[:-1], first_objects[1:], min_lengths[1:]))
                break
            left, right = chosen_keys // object_count, chosen_keys % object_count
            roots, is_new_edge = _find_roots(left, right, forest.components)
            edges.append(_select_edges(SpanningTree(left, right, min_lengths), is_new_edge))
            new_ids = xp.cumulative_sum(xp.astype(~is_new_edge, roots.dtype)) - 1
            forest.merge_components(xp.take(new_ids, roots), component_count - edges[-1].left.shape[0])
            advance((component_count - 1).bit_length() - (forest.component_count - 1).bit_length())
    return _concatenate_edges(edges)


class _SpanningForest:
    """The components of Borůvka's algorithm, and what is known of each object's shortest edge to another.

    Either that edge is in ``known_edges``, or ``bounds`` has a lower bound of its length. An object is searched again
    only if its bound could yet give the component's shortest edge.
    """

    def __init__(self, find_nearest: NearestSearch, object_count: int, template: Array) -> None:
        self.xp = xp = get_namespace(template)
        self.find_nearest, self.component_count = find_nearest, object_count
        self.components = xp.arange(object_count, device=template.device)
        self.bounds = xp.full(object_count, -xp.inf, dtype=template.dtype, device=template.device)
        """Infinite for an object that has a known edge, or no finite one."""
        self.known_edges = SpanningTree(self.components[:0], self.components[:0], self.bounds[:0])

    def find_candidate_edges(self) -> SpanningTree:
        """Return edges that leave the components of their left ends, among which are the shortest of each."""
        xp, object_count = self.xp, self.components.shape[0]
        if self.component_count == object_count:
            self._search(self.components, xp.full_like(self.bounds, xp.inf))
            return self.known_edges
        # One probe per component gives it a limit, which saves the search for most of its other objects.
        min_bounds = segment_min(self.bounds, self.components, self.component_count, xp.inf)
        limits = self._compute_limits()
        needs_search = (min_bounds <= limits) & (min_bounds < xp.inf)
        (indices,) = xp.nonzero(self.bounds == xp.take(xp.where(needs_search, min_bounds, xp.nan), self.components))
        probes = segment_min(indices, xp.take(self.components, indices), self.component_count, object_count)
        self._search(probes[needs_search], limits[needs_search])
        limits = xp.take(self._compute_limits(), self.components)
        (indices,) = xp.nonzero((self.bounds <= limits) & (self.bounds < xp.inf))
        self._search(indices, xp.take(limits, indices))
        return self.known_edges

    def merge_components(self, new_ids: Array, component_count: int) -> None:
        """Give each component its entry of ``new_ids``. The length of an edge within one remains a lower bound."""
        xp, (sources, partners, lengths) = self.xp, self.known_edges
        self.components, self.component_count = xp.take(new_ids, self.components), component_count
        is_external = xp.take(self.components, sources) != xp.take(self.components, partners)
        self.bounds = scatter_values(self.bounds, sources, xp.where(is_external, xp.inf, lengths))
        self.known_edges = _select_edges(self.known_edges, is_external)

    def _compute_limits(self) -> Array:
        """Return the length of the shortest known edge out of each component."""
        sources, _, lengths = self.known_edges
        return segment_min(lengths, self.xp.take(self.components, sources), self.component_count, self.xp.inf)

    def _search(self, query_indices: Array, limits: Array) -> None:
        if not query_indices.shape[0]:
            return
        xp, (lengths, partners) = self.xp, self.find_nearest(self.components, query_indices, limits)
        self.bounds = scatter_values(self.bounds, query_indices, xp.where(partners < 0, lengths, xp.inf))
        new_edges = _select_edges(SpanningTree(query_indices, partners, lengths), partners >= 0)
        self.known_edges = _concatenate_edges([self.known_edges, new_edges])


def _select_edges(edges: SpanningTree, mask: Array) -> SpanningTree:
    xp = get_namespace(mask)
    (indices,) = xp.nonzero(mask)
    return SpanningTree(*(xp.take(array, indices) for array in edges))


def _concatenate_edges(edge_lists: list[SpanningTree]) -> SpanningTree:
    xp = get_namespace(edge_lists[0].lengths)
    return SpanningTree(*(xp.concat(arrays) for arrays in zip(*edge_lists, strict=True)))


def _find_roots(left: Array, right: Array, components: Array) -> tuple[Array, Array]:
    """Return each component's root after following its chosen edge, and whether that edge is a new one.

    A component with no edge has the object count as its ``left`` end.
    """
    xp, object_count = get_namespace(left), components.shape[0]
    own_ids = xp.arange(left.shape[0], device=left.device)
    end_sums = xp.take(components, xp.minimum(left, object_count - 1)) + xp.take(components, right)
    parents = xp.where(left < object_count, end_sums - own_ids, own_ids)
    # Two components that chose each other chose the same edge. The lower becomes the root.
    parents = xp.where((xp.take(parents, parents) == own_ids) & (own_ids < parents), own_ids, parents)
    is_new_edge = parents != own_ids
    while xp.any((grandparents := xp.take(parents, parents)) != parents):
        parents = grandparents
    return parents, is_new_edge
