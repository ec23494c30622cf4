"""``gran measure``."""

from __future__ import annotations

__lazy_modules__ = [
    "gran_gpu.cli.tables",
    "gran_gpu.measures.entropy_profile",
    "gran_gpu.plots.profiles",
    "gran_gpu.reports.measures",
    "gran_gpu.reports.profiles",
]

from typing import TYPE_CHECKING, Annotated

import gran_gpu as gg
from gran_gpu.cli.options import (
    ColumnOptions,
    FormatOptions,
    KeywordArguments,
    NoTarget,
    RunOptions,
    SimilarityOptions,
    TableFile,
    Target,
    get_given_options,
    make_flag,
    make_option,
    parse_bins,
    reject_options,
)
from gran_gpu.cli.running import prepare_run, present_result
from gran_gpu.cli.tables import CommandInput, read_input
from gran_gpu.errors import InputError
from gran_gpu.measures.entropy_profile import bin_target, compute_entropy_profile, compute_marginal_information
from gran_gpu.plots.profiles import plot_subset_measures
from gran_gpu.reports.measures import TargetProfiles, build_measure_report, get_main_measures
from gran_gpu.reports.profiles import get_measures

if TYPE_CHECKING:
    from gran_gpu.measures.granulation import UncertaintyProfile

_DEFAULT_THRESHOLD, _DEFAULT_BINS = 0.8, 5


def measure(
    file: TableFile,
    *,
    target: Target = None,
    no_target: NoTarget = False,
    each: Annotated[bool, make_flag("--each", "Measure each attribute alone, not added to those before it.")] = False,
    widths: Annotated[str | None, make_option("X,Y,...", "The kernel widths. Default: nine around --width.")] = None,
    threshold: Annotated[
        float | None,
        make_option("X", f"With a target: the minimum similarity of neighbors. Default: {_DEFAULT_THRESHOLD}."),
    ] = None,
    bins: Annotated[
        str | None,
        make_option("N", f"With a target: bins per numeric column, 0 for none, or mdlp. Default: {_DEFAULT_BINS}."),
    ] = None,
    similarity: SimilarityOptions,
    columns: ColumnOptions,
    file_format: FormatOptions,
    running: RunOptions,
) -> None:
    """Measure how well the columns distinguish the rows.

    With a target, also measure how much of it they explain.
    """
    width_values = None if widths is None else _parse_widths(widths)
    bin_count = _DEFAULT_BINS if bins is None else parse_bins(bins)
    with prepare_run(running, file):
        source = read_input(file, file_format, columns, target, no_target=no_target)
        table = source.table
        subsets: KeywordArguments = (
            {"subsets": [[index] for index in source.used]} if each else {"attributes": source.only}
        )
        target_profiles = None
        if source.target is None:
            reject_options(get_given_options(threshold=threshold, bins=bins), "applies only with --target")
        else:
            thresholds = [_DEFAULT_THRESHOLD if threshold is None else threshold]
            target_profiles = TargetProfiles(
                source.target,
                gg.approximation_profile(
                    bin_target(table, bin_count), thresholds=thresholds, **subsets, **similarity.options
                ),
                compute_entropy_profile(table, bins=bin_count, **subsets),
                compute_marginal_information(table, source.used, bin_count),
            )
        profile = gg.uncertainty_profile(table, widths=width_values, **subsets, **similarity.options)
        by_width = len(width_values or ()) > 1
        panels = {name: {name: values} for name, values in get_main_measures(profile, target_profiles).items()}
        present_result(
            running,
            lambda: [
                *build_measure_report(profile, target_profiles, len(table), is_chain=not each, by_width=by_width),
                "",
                "Select attributes with gran reduce. --json has every measure at every width.",
            ],
            lambda: _build_record(source, profile, target_profiles, bin_count, is_chain=not each),
            lambda _: plot_subset_measures(
                profile, panels, "Each attribute alone" if each else "Attributes added one at a time"
            ),
        )


def _parse_widths(text: str) -> list[float]:
    try:
        return [float(item) for item in text.split(",")]
    except ValueError:
        raise InputError(f"--widths is {text!r}, but must list numbers, such as 0.1,0.2,0.4.") from None


def _build_record(
    source: CommandInput,
    profile: UncertaintyProfile,
    target: TargetProfiles | None,
    bin_count: int | str | None,
    *,
    is_chain: bool,
) -> dict[str, object]:
    record: dict[str, object] = {
        "attributes": [source.table.names[index] for index in source.used],
        "n_objects": len(source.table),
        "n_attributes": len(source.used),
        "target": source.target,
        "subsets": "chain" if is_chain else "each",
        "widths": profile.widths,
        **get_measures(profile),
    }
    if target is not None:
        approximation, entropies = target.approximation, target.entropies
        record["approximation"] = {
            "threshold": approximation.thresholds[0],
            "width": approximation.width,
            **{name: values[:, 0] for name, values in get_measures(approximation).items()},
        }
        binned = (target.name,) * entropies.is_target_binned + entropies.binned
        record["granules"] = {"bins": bin_count, "binned": binned, **entropies._get_columns()}
        record["n_missing_target"] = entropies.n_missing
    return record
