"""Granular computing on CPU and GPU: attribute selection, uncertainty measures, closures and hierarchies."""

# Each module loads on first use, which keeps `gran --help` fast.
__lazy_modules__ = [
    "gran_gpu.closure.backbone",
    "gran_gpu.closure.changes",
    "gran_gpu.closure.comparison",
    "gran_gpu.closure.hierarchies",
    "gran_gpu.closure.neighbor_relation",
    "gran_gpu.closure.transitive",
    "gran_gpu.criteria",
    "gran_gpu.data.files",
    "gran_gpu.data.schema",
    "gran_gpu.data.table",
    "gran_gpu.errors",
    "gran_gpu.estimators.clustering",
    "gran_gpu.estimators.discretizer",
    "gran_gpu.estimators.fuzzy_rough",
    "gran_gpu.estimators.instance_selector",
    "gran_gpu.estimators.rules",
    "gran_gpu.estimators.selector",
    "gran_gpu.measures.cluster_summary",
    "gran_gpu.measures.double_granule",
    "gran_gpu.measures.entropy_profile",
    "gran_gpu.measures.granulation",
    "gran_gpu.measures.inclusion",
    "gran_gpu.measures.kernel_matrices",
    "gran_gpu.measures.rough_sets",
    "gran_gpu.measures.shannon",
    "gran_gpu.measures.statistics",
    "gran_gpu.prediction.instances",
    "gran_gpu.prediction.labels",
    "gran_gpu.prediction.rules.induction",
    "gran_gpu.prediction.rules.results",
    "gran_gpu.preprocessing.discretizer",
    "gran_gpu.reduction.elimination",
    "gran_gpu.reduction.exact",
    "gran_gpu.reduction.greedy",
    "gran_gpu.reduction.ranking",
    "gran_gpu.relations.kernel",
    "gran_gpu.relations.nearest",
    "gran_gpu.relations.partitions",
    "gran_gpu.relations.relation",
    "gran_gpu.relations.system",
    "gran_gpu.settings",
]

import gran_gpu.criteria as criteria
from gran_gpu.closure.backbone import extract_backbone
from gran_gpu.closure.changes import summarize_closure
from gran_gpu.closure.comparison import compare_hierarchies
from gran_gpu.closure.hierarchies import Hierarchy, hierarchy
from gran_gpu.closure.neighbor_relation import build_neighbor_relation
from gran_gpu.closure.transitive import compose, is_transitive, transitive_closure
from gran_gpu.data.files import read_table
from gran_gpu.data.schema import Schema
from gran_gpu.data.table import Table
from gran_gpu.errors import BackendError, BackendWarning, DataWarning, InputError, TooLargeError
from gran_gpu.estimators.clustering import QuotientClustering
from gran_gpu.estimators.discretizer import Discretizer
from gran_gpu.estimators.fuzzy_rough import FuzzyRoughClassifier, FuzzyRoughRegressor
from gran_gpu.estimators.instance_selector import InstanceSelector
from gran_gpu.estimators.rules import RuleClassifier
from gran_gpu.estimators.selector import ReductSelector
from gran_gpu.measures.cluster_summary import summarize_clusters
from gran_gpu.measures.double_granule import double_granule_entropy
from gran_gpu.measures.entropy_profile import compute_entropy_profile
from gran_gpu.measures.granulation import uncertainty, uncertainty_profile
from gran_gpu.measures.inclusion import compare_relations, inclusion_degree
from gran_gpu.measures.kernel_matrices import compute_kernel_matrices
from gran_gpu.measures.rough_sets import approximation_profile, approximations
from gran_gpu.measures.shannon import conditional_entropy, entropy, mutual_information
from gran_gpu.measures.statistics import effectiveness
from gran_gpu.prediction.instances import select_instances
from gran_gpu.prediction.labels import score_labels
from gran_gpu.prediction.rules.induction import induce_rules
from gran_gpu.prediction.rules.results import RuleSet
from gran_gpu.preprocessing.discretizer import find_cut_points
from gran_gpu.reduction.elimination import trace_elimination
from gran_gpu.reduction.exact import all_reducts, core, discernibility, is_reduct, minimum_reduct
from gran_gpu.reduction.greedy import reduct
from gran_gpu.reduction.ranking import rank_attributes
from gran_gpu.relations.kernel import distances, kernel_relation
from gran_gpu.relations.nearest import find_neighbors
from gran_gpu.relations.partitions import partition
from gran_gpu.relations.relation import Relation
from gran_gpu.relations.system import RelationSystem
from gran_gpu.settings import config
from gran_gpu.version import __version__ as __version__

__all__ = [
    "BackendError",
    "BackendWarning",
    "DataWarning",
    "Discretizer",
    "FuzzyRoughClassifier",
    "FuzzyRoughRegressor",
    "Hierarchy",
    "InputError",
    "InstanceSelector",
    "QuotientClustering",
    "ReductSelector",
    "Relation",
    "RelationSystem",
    "RuleClassifier",
    "RuleSet",
    "Schema",
    "Table",
    "TooLargeError",
    "all_reducts",
    "approximation_profile",
    "approximations",
    "build_neighbor_relation",
    "compare_hierarchies",
    "compare_relations",
    "compose",
    "compute_entropy_profile",
    "compute_kernel_matrices",
    "conditional_entropy",
    "config",
    "core",
    "criteria",
    "discernibility",
    "distances",
    "double_granule_entropy",
    "effectiveness",
    "entropy",
    "extract_backbone",
    "find_cut_points",
    "find_neighbors",
    "hierarchy",
    "inclusion_degree",
    "induce_rules",
    "is_reduct",
    "is_transitive",
    "kernel_relation",
    "minimum_reduct",
    "mutual_information",
    "partition",
    "rank_attributes",
    "read_table",
    "reduct",
    "score_labels",
    "select_instances",
    "summarize_closure",
    "summarize_clusters",
    "trace_elimination",
    "transitive_closure",
    "uncertainty",
    "uncertainty_profile",
]
