"""``gran cluster``."""

from __future__ import annotations

__lazy_modules__ = [
    "gran_gpu.cli.tables",
    "gran_gpu.closure.clustering",
    "gran_gpu.data.files",
    "gran_gpu.data.files.writing",
    "gran_gpu.engine.formulas",
    "gran_gpu.measures.cluster_summary",
    "gran_gpu.reports.clusters",
    "gran_gpu.reports.hierarchies",
    "numpy",
]

from contextlib import suppress
from typing import Annotated, Any

import numpy as np

from gran_gpu.cli.errors import print_notice
from gran_gpu.cli.options import (
    ColumnOptions,
    FormatOptions,
    RunOptions,
    SimilarityOptions,
    TableFile,
    get_given_options,
    make_option,
    reject_options,
)
from gran_gpu.cli.running import PLOT_SUFFIXES, prepare_run, present_result, save_plot
from gran_gpu.cli.tables import CommandInput, read_input
from gran_gpu.closure.clustering import Clustering, ClusteringOptions, cluster_objects
from gran_gpu.data.files import TABLE_SUFFIXES, validate_output_path, write_columns
from gran_gpu.data.files.writing import write_arrays
from gran_gpu.engine.formulas import METRICS
from gran_gpu.measures.cluster_summary import ClusterSummary, summarize_clusters
from gran_gpu.reports.clusters import MAX_FEATURES, build_cluster_report, describe_members, select_largest_clusters
from gran_gpu.reports.hierarchies import build_hierarchy_report
from gran_gpu.reports.layout import Report
from gran_gpu.utils.text import format_count, make_unique_name
from gran_gpu.utils.validation import validate_choice, validate_count

_MAX_JSON_LAYERS = _MAX_JSON_CLUSTERS = 1000


def cluster(
    file: TableFile,
    *,
    clusters: Annotated[str | None, make_option("K", "The number of clusters, or auto. Default: 2.")] = None,
    neighbors: Annotated[
        str, make_option("K", "The neighbors of each row: a count, auto (default), or none for single linkage.")
    ] = "auto",
    threshold: Annotated[
        float | None, make_option("T", "Instead, join rows of at least this kernel similarity, from 0 to 1.")
    ] = None,
    min_size: Annotated[
        str, make_option("SIZE", "The minimum cluster size: a count, a fraction below 1, or auto (default).")
    ] = "auto",
    output: Annotated[str | None, make_option("FILE", "Save the rows with a cluster column: .csv, .xlsx, ...")] = None,
    plot_summary: Annotated[str | None, make_option("FIG", "Save a plot of what distinguishes each cluster.")] = None,
    similarity: SimilarityOptions,
    columns: ColumnOptions,
    file_format: FormatOptions,
    running: RunOptions,
) -> None:
    """Cluster the rows, and show what distinguishes each cluster.

    Groups of rows merge in the order of how many nearest neighbors they share.
    """
    if threshold is not None:
        reject_options(get_given_options(clusters=clusters), "and --threshold are mutually exclusive. Pass only one")
    if similarity.metric is not None:
        validate_choice("metric", similarity.metric, METRICS)  # a file is never a matrix of distances
    if neighbors not in ("auto", "none"):
        validate_count("neighbors", _parse_number(neighbors, int), minimum=1)
        kernel_options = get_given_options(threshold=threshold, kernel=similarity.kernel, width=similarity.width)
        reject_options(kernel_options, "selects the kernel relation, which has no --neighbors. Pass only one")
    options = ClusteringOptions(
        _parse_number("2" if clusters is None else clusters, int),
        None if neighbors == "none" else _parse_number(neighbors, int),
        threshold,
        _parse_number(min_size, float),
        **similarity.options,
    )
    if plot_summary is not None:
        validate_output_path(plot_summary, file, PLOT_SUFFIXES)
    with prepare_run(running, file, output, TABLE_SUFFIXES):
        source = read_input(file, file_format, columns, no_target=True)
        clustering = cluster_objects(source.table, options, source.only)
        hierarchy, labels = clustering.hierarchy, clustering.labels
        summary = summarize_clusters(source.table, labels, attributes=source.only)
        if output is not None:
            _write_labels(output, source, labels)
        if plot_summary is not None:
            save_plot(summary.plot(), plot_summary)
        present_result(
            running,
            lambda: _build_report(source, clustering, summary, options),
            lambda: _build_record(source, clustering, summary),
            lambda _: hierarchy.plot(
                clusters=labels, names=source.object_names or [f"row {index + 1}" for index in range(len(labels))]
            ),
        )


def _parse_number(text: str, number_type: type) -> Any:
    """Convert ``text``, or return it unchanged for the library to accept as a keyword or to reject."""
    with suppress(ValueError):
        return number_type(text)
    return text


def _write_labels(output: str, source: CommandInput, labels: np.ndarray) -> None:
    """Write the file's columns with ``labels``. In long format, write the key of each object instead."""
    sheet = source.sheet
    if source.sources is None:
        headings = [sheet.names[index] for index in source.others]
        headings.append(make_unique_name("cluster", headings))
        keys = [key if isinstance(key, tuple) else (key,) for key in source.table.objects or ()]
        arrays = [*map(list, zip(*keys, strict=True)), labels.tolist()]
        write_arrays(output, validate_output_path(output, sheet.path), headings, arrays)
    else:
        write_columns(output, sheet, range(len(sheet.names)), added={"cluster": labels}, nominal=source.nominal)
    print_notice(f"Wrote {output}: {format_count(len(labels), 'row')}, with the cluster in the last column.")


def _build_report(
    source: CommandInput, clustering: Clustering, summary: ClusterSummary, options: ClusteringOptions
) -> Report:
    report, min_size = build_cluster_report(summary), clustering.min_size
    if (names := source.object_names) is not None:
        report += describe_members(summary, clustering.labels, names)
    if options.n_clusters == "auto" and len(summary.clusters) == 1:
        report.append("No split is more distinct than those of noise. --clusters K splits the rows regardless.")
    elif min_size != 1:
        size = f"{100 * min_size:.3g}% of the objects" if min_size < 1 else f"{min_size:g} objects"
        report.append(f"A group smaller than {size} joins the nearest cluster, unless --min-size is 1.")
    if clustering.width is None:
        legend = (
            f"Groups merge in the order of how many of their {format_count(clustering.n_neighbors or 0, 'neighbor')} "
            "the objects share. Select another layer with --clusters K, or with --clusters auto."
        )
    else:
        legend = (
            "In a layer, objects share a group if a path of at least that similarity "
            f"(width {clustering.width:.4g}) connects them. Select another layer with --clusters or --threshold."
        )
    return [*report, "", *build_hierarchy_report(clustering.hierarchy), legend]


def _build_record(source: CommandInput, clustering: Clustering, summary: ClusterSummary) -> dict[str, object]:
    hierarchy, labels = clustering.hierarchy, clustering.labels
    layer_fields = ("thresholds", "distances", "block_counts", "entropies")
    return {
        "attributes": [source.table.names[index] for index in source.used],
        "n_objects": len(labels),
        "n_attributes": len(source.used),
        "n_clusters": len(summary.clusters),
        "sizes": summary.sizes,
        "labels": labels,
        "objects": source.object_names,
        "summary": [
            {"cluster": summary.clusters[index], **feature._asdict()}
            for index in select_largest_clusters(summary, _MAX_JSON_CLUSTERS)
            for feature in summary._find_features(index, MAX_FEATURES)
        ],
        **{name: getattr(clustering, name) for name in ("min_size", "n_neighbors", "width")},
        "n_layers": len(hierarchy),
        **{name: getattr(hierarchy, name)[:_MAX_JSON_LAYERS] for name in layer_fields},
    }
