"""Fuzzy and crisp relations between objects, lazy or dense, behind one interface."""

from gran_gpu.relations.graph import GraphRelation, is_sparse_graph
from gran_gpu.relations.relation import register_converter

register_converter(is_sparse_graph, GraphRelation.from_sparse)
