"""One call of every public function, estimator and command, each with the name of its reference job."""

import contextlib
import io

import numpy as np

import gran_gpu as gg
from gran_gpu import cli


def build_command_job(name, *arguments):
    """Return a job that runs ``gran NAME PATH ARGUMENTS`` in this process. ``{}`` in an argument stands for PATH."""

    def run_command(path, y):
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()) as stderr:
            try:
                cli.main([name, path, *(argument.format(path) for argument in arguments)])
            except SystemExit as error:
                if error.code:
                    raise RuntimeError(stderr.getvalue().splitlines()[-1]) from None

    return run_command


def build_hierarchy(X):
    return gg.hierarchy(gg.kernel_relation(X))


def build_system(R):
    return gg.RelationSystem([R, R.T, R * R])


TABLE_JOBS = {
    "Table": ("sort", gg.Table),
    "read_table": ("sort", lambda path, y: gg.read_table(path, target="y")),
    "partition": ("sort", lambda X, y: gg.partition(X, bins=5)),
    "entropy": ("sort", lambda X, y: gg.entropy(X, bins=5)),
    "conditional_entropy": ("sort", lambda X, y: gg.conditional_entropy(X, y, bins=5)),
    "mutual_information": ("sort", lambda X, y: gg.mutual_information(X, y, bins=5)),
    "double_granule_entropy": ("sort", lambda X, y: gg.double_granule_entropy(X, y, bins=5, measure="pooled")),
    "compute_entropy_profile": ("sort", lambda X, y: gg.compute_entropy_profile(X, y, subsets=[[0], [0, 1]], bins=5)),
    "find_cut_points": ("sort", gg.find_cut_points),
    "Discretizer": ("sort", lambda X, y: gg.Discretizer().fit_transform(X, y)),
    "reduct": ("sort", gg.reduct),
    "reduct, kernel_loss": ("sort", lambda X, y: gg.reduct(X, y, criterion="kernel_loss")),
    "reduct, crisp": ("sort", lambda X, y: gg.reduct(X, y, criterion="conditional_entropy")),
    "rank_attributes": ("sort", gg.rank_attributes),
    "ReductSelector": ("sort", lambda X, y: gg.ReductSelector().fit_transform(X, y)),
    "core": ("sort", gg.core),
    "is_reduct": ("sort", lambda X, y: gg.is_reduct(X, y, attributes=[0, 1, 2])),
    "induce_rules": ("sort", gg.induce_rules),
    "RuleClassifier": ("sort", lambda X, y: gg.RuleClassifier().fit(X, y).predict(X)),
    "summarize_clusters": ("sort", gg.summarize_clusters),
    "gran reduce": ("sort", build_command_job("reduce", "--target", "y")),
    "gran rules": ("sort", build_command_job("rules", "--target", "y", "--output", "{}.rules.json")),
    "gran predict": ("sort", build_command_job("predict", "--rules", "{}.rules.json", "--output", "{}.out.csv")),
    "hierarchy": ("tree", lambda X, y: build_hierarchy(X).partition(n_clusters=2)),
    "compare_hierarchies": ("tree", lambda X, y: gg.compare_hierarchies(*[build_hierarchy(X)] * 2)),
    "find_neighbors": ("tree", lambda X, y: gg.find_neighbors(X, 10)),
    "build_neighbor_relation": ("tree", lambda X, y: gg.build_neighbor_relation(X)),
    "QuotientClustering": ("tree", lambda X, y: gg.QuotientClustering().fit(X)),
    "gran cluster": ("tree", build_command_job("cluster", "--ignore", "y")),
    "uncertainty": ("pairs", lambda X, y: gg.uncertainty(gg.kernel_relation(X))),
    "effectiveness(profile)": ("pairs", lambda X, y: gg.effectiveness(gg.uncertainty_profile(X))),
    "compute_kernel_matrices": ("pairs", lambda X, y: gg.compute_kernel_matrices(X, queries=X[:200], widths=[0.2, 1])),
    "approximations": ("pairs", lambda X, y: gg.approximations(gg.kernel_relation(X), y)),
    "approximations, OWA": ("pairs", lambda X, y: gg.approximations(gg.kernel_relation(X), y, n_neighbors=5)),
    "approximation_profile": (
        "pairs",
        lambda X, y: gg.approximation_profile(X, y, thresholds=[0.8], subsets=[[0, 1], [2]]),
    ),
    "inclusion_degree": ("pairs", lambda X, y: gg.inclusion_degree(R := gg.kernel_relation(X), R.cut(0.1))),
    "FuzzyRoughClassifier": ("pairs", lambda X, y: gg.FuzzyRoughClassifier().fit(X, y).predict(X[:2000])),
    "FuzzyRoughRegressor": ("pairs", lambda X, y: gg.FuzzyRoughRegressor().fit(X, y * 1.0).predict(X[:2000])),
    "score_labels": ("pairs", gg.score_labels),
    "select_instances": ("pairs", gg.select_instances),
    "reduct, combination": ("pairs", lambda X, y: gg.reduct(X, y, criterion="kernel_combination", max_attributes=3)),
    "reduct, fuzzy": ("pairs", lambda X, y: gg.reduct(X, y, criterion="fuzzy_dependency", max_attributes=3)),
    "reduct, neighborhood": (
        "pairs",
        lambda X, y: gg.reduct(X, y, criterion=gg.criteria.NeighborhoodDependency(), max_attributes=3),
    ),
    "reduct, no target": ("pairs", lambda X, y: gg.reduct(X, max_attributes=3)),
    "all_reducts": ("pairs", lambda X, y: gg.all_reducts(X, y, timeout=5)),
    "minimum_reduct": ("pairs", lambda X, y: gg.minimum_reduct(X, y, timeout=5)),
    "gran measure": ("pairs", build_command_job("measure", "--ignore", "y")),
}
MATRIX_JOBS = {
    "compose": ("product", lambda R, _: gg.compose(R, R)),
    "transitive_closure": ("product", lambda R, _: gg.transitive_closure(R)),
    "closure, cos": ("product", lambda R, _: gg.transitive_closure(R, tnorm="cos")),
    "is_transitive": ("product", lambda R, _: gg.is_transitive(R)),
    "extract_backbone": ("product", lambda R, _: gg.extract_backbone(R)),
    "gran closure": ("product", build_command_job("closure", "--output", "{}.closed.npy")),
    "uncertainty": ("sort", lambda R, _: gg.uncertainty(R)),
    "compare_relations": ("sort", lambda R, _: gg.compare_relations(R, R)),
    "summarize_closure": ("sort", lambda R, _: gg.summarize_closure(R, np.sqrt(R))),
    "reduct of a system": ("sort", lambda R, _: gg.reduct(build_system(R))),
    "discernibility": ("sort", lambda R, _: gg.discernibility(build_system(R))),
    "distances": ("sort", lambda R, _: gg.distances(R[:, :9])),
}
REFERENCE_JOBS = {
    "sort": lambda X, _: np.sort(X, axis=0),
    "pairs": lambda X, _: gg.kernel_relation(X, width=1).cardinalities(),
    "tree": lambda X, _: gg.kernel_relation(X, width=1)._compute_distance_tree(),
    "product": lambda R, _: gg.compose(R, R),
}
