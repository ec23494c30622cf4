"""Profiles as short tables, with one row per attribute subset, width or threshold."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import fields
from typing import TYPE_CHECKING

import numpy as np

from gran_gpu.reports.layout import MAX_ROWS, Grid, Report, sample_indices
from gran_gpu.utils.arrays import to_host
from gran_gpu.utils.text import format_count, format_list, shorten_text

if TYPE_CHECKING:
    from gran_gpu.measures.entropy_profile import EntropyProfile
    from gran_gpu.measures.granulation import UncertaintyProfile
    from gran_gpu.measures.rough_sets import ApproximationProfile

type KernelProfile = UncertaintyProfile | ApproximationProfile
type Profile = KernelProfile | EntropyProfile


def get_parameter_values(profile: KernelProfile) -> tuple[str, np.ndarray]:
    """Return the name and the values of the parameter that varies along the columns of each measure."""
    if hasattr(profile, "widths"):
        return "width", to_host(profile.widths)
    return "threshold", to_host(profile.thresholds)


def get_measures(profile: KernelProfile) -> dict[str, np.ndarray]:
    """Return the fields that have one row per subset and one column per parameter value, on the host."""
    values = {field.name: getattr(profile, field.name) for field in fields(profile)}
    return {name: to_host(value) for name, value in values.items() if getattr(value, "ndim", None) == 2}


def format_subset(profile: Profile, index: int) -> str:
    """List the attributes of a subset, or only the one that it adds to the previous subset."""
    subset = profile.subsets[index]
    if index and len(subset) > 1 and subset[:-1] == profile.subsets[index - 1]:
        return f"+ {shorten_text(profile.names[subset[-1]])}"
    return format_list([profile.names[attribute] for attribute in subset], 3)


def build_subset_report(profile: Profile, columns: Mapping[str, np.ndarray], max_rows: int = MAX_ROWS) -> Report:
    """Tabulate ``columns``, which have one value per subset, for up to ``max_rows`` subsets."""
    indices = sample_indices(len(profile.subsets), max_rows)
    rows = [
        (len(profile.subsets[index]), format_subset(profile, index), *(values[index] for values in columns.values()))
        for index in indices
    ]
    report: Report = [Grid(("size", "attributes", *(name.replace("_", " ") for name in columns)), rows)]
    if len(indices) < len(profile.subsets):
        report.append(f"The table shows {len(indices)} of {len(profile.subsets):,} subsets.")
    return report


def build_profile_report(profile: KernelProfile) -> Report:
    """Tabulate each subset at the middle parameter value, and the last subset at each parameter value."""
    (parameter, parameter_values), measures = get_parameter_values(profile), get_measures(profile)
    middle_index = len(parameter_values) // 2
    report: Report = [f"Each subset, at {parameter} {parameter_values[middle_index]:.4g}:"]
    report += build_subset_report(profile, {name: values[:, middle_index] for name, values in measures.items()})
    return report + build_parameter_report(profile) if len(parameter_values) > 1 else report


def build_parameter_report(profile: KernelProfile) -> Report:
    """Tabulate the last subset at each width or threshold."""
    (parameter, parameter_values), measures = get_parameter_values(profile), get_measures(profile)
    rows = [
        (parameter_values[index], *(values[-1, index] for values in measures.values()))
        for index in sample_indices(len(parameter_values))
    ]
    headings = (parameter, *(name.replace("_", " ") for name in measures))
    return ["", f"The last subset, at each {parameter}:", Grid(headings, rows)]


def build_entropy_report(profile: EntropyProfile) -> Report:
    """Tabulate the entropies of each subset, and list what was binned or excluded."""
    columns = {name.removesuffix("_entropy"): values for name, values in profile._get_columns().items()}
    return [
        f"Entropies of the target in bits, from {profile.target_entropy:.4g} with no attribute:",
        *build_subset_report(profile, columns),
        *describe_preprocessing(profile),
    ]


def describe_preprocessing(profile: EntropyProfile) -> Report:
    """List the binned columns, and count the objects that have no target."""
    report: Report = []
    if binned := ("the target",) * profile.is_target_binned + profile.binned:
        report.append(f"Binned for the entropies of the target: {format_list(binned, 4)}.")
    if profile.n_missing:
        report.append(f"The measures of the target exclude {format_count(profile.n_missing, 'object')} with no target.")
    return report
