"""The report of ``gran measure``: the findings first, then one table of the main measures."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gran_gpu.reports.layout import Report
from gran_gpu.reports.profiles import build_parameter_report, build_subset_report, describe_preprocessing
from gran_gpu.utils.arrays import to_host
from gran_gpu.utils.text import format_count, format_list, shorten_text
from gran_gpu.utils.tolerances import ROUNDING_TOLERANCES

if TYPE_CHECKING:
    from gran_gpu.measures.entropy_profile import EntropyProfile
    from gran_gpu.measures.granulation import UncertaintyProfile
    from gran_gpu.measures.rough_sets import ApproximationProfile

_MAX_SUBSETS = 15
_MAX_RANKED_ATTRIBUTES = 3
_SUFFICIENT_FRACTION = 0.95
_NEGLIGIBLE_FRACTION = 0.01
_MIN_BITS = ROUNDING_TOLERANCES["float32"]


class TargetProfiles(NamedTuple):
    """The measures of a target, for the same subsets as an `UncertaintyProfile`."""

    name: str
    approximation: ApproximationProfile
    """Computed at one threshold."""
    entropies: EntropyProfile
    marginal_information: np.ndarray
    """The mutual information of the target with each attribute alone."""


def get_main_measures(profile: UncertaintyProfile, target: TargetProfiles | None) -> dict[str, np.ndarray]:
    """Return the measures that the report and the plot show, with one value per subset."""
    middle_index = profile.widths.shape[0] // 2
    entropy = to_host(profile.entropy)[:, middle_index]
    if target is None:
        return {"entropy": entropy, "granulation": to_host(profile.granulation)[:, middle_index]}
    return {
        "entropy": entropy,
        "dependency": to_host(target.approximation.dependency)[:, 0],
        "conditional entropy": to_host(target.entropies.conditional_entropy),
    }


def build_measure_report(
    profile: UncertaintyProfile, target: TargetProfiles | None, object_count: int, *, is_chain: bool, by_width: bool
) -> Report:
    """Report on a chain of attributes, or on each attribute alone. ``by_width`` adds a table of all widths."""
    measures = get_main_measures(profile, target)
    names = [profile.names[subset[-1]] for subset in profile.subsets]
    if target is None:
        findings = _describe_discrimination(measures["entropy"], names, is_chain=is_chain)
    else:
        findings = _describe_target(target, names, object_count, is_chain=is_chain)
    width = to_host(profile.widths)[profile.widths.shape[0] // 2]
    report: Report = [
        *findings,
        "",
        f"{format_count(len(names), 'attribute')} of {format_count(object_count, 'object')}, "
        f"{'added one at a time' if is_chain else 'each alone'}:",
        *build_subset_report(profile, measures, _MAX_SUBSETS),
        f"Entropy: how distinct the objects are at width {width:.4g}, from 0 to {math.log2(object_count):.4g} bits.",
    ]
    if target is None:
        report.append("Granulation: the mean similarity of two objects.")
    else:
        report += [
            "Dependency: the fraction of objects whose neighbors (similarity of at least "
            f"{float(target.approximation.thresholds[0]):g}) all have their class.",
            f"Conditional entropy: the bits of the target that stay unknown, of {target.entropies.target_entropy:.4g}.",
            *describe_preprocessing(target.entropies),
        ]
    return report + build_parameter_report(profile) if by_width else report


def _describe_discrimination(entropies: np.ndarray, names: list[str], *, is_chain: bool) -> Report:
    gains = np.diff(entropies, prepend=0) if is_chain else entropies
    if not gains.max() > _MIN_BITS:
        return ["No attribute distinguishes the objects."]
    ranking = _format_ranking(gains, names, "{:.3g} bits")
    if is_chain:
        report: Report = [
            f"Together, the attributes give {entropies[-1]:.3g} bits of entropy.{_describe_prefix(entropies)}",
            f"Largest gains, in this order: {ranking}.",
        ]
    else:
        report = [f"Alone, these attributes distinguish the objects best: {ranking}."]
    if redundant := [name for name, gain in zip(names, gains, strict=True) if gain <= _MIN_BITS]:
        report.append(f"No gain from: {format_list(redundant, 6)}.")
    return report


def _describe_target(target: TargetProfiles, names: list[str], object_count: int, *, is_chain: bool) -> Report:
    """Rank the attributes by their marginal information, which does not depend on their order in a chain."""
    target_name, entropies = repr(shorten_text(target.name)), target.entropies
    if entropies.target_entropy <= _MIN_BITS:
        return [f"The target {target_name} is constant."]
    fractions = target.marginal_information / entropies.target_entropy
    negligible = [name for name, fraction in zip(names, fractions, strict=True) if fraction < _NEGLIGIBLE_FRACTION]
    if len(negligible) == len(names):
        report: Report = [f"No attribute alone explains {_NEGLIGIBLE_FRACTION:.0%} of the entropy of {target_name}."]
    else:
        ranking = _format_ranking(np.where(fractions < _NEGLIGIBLE_FRACTION, 0, fractions), names, "{:.0%}")
        report = [f"Best single attributes, by the entropy of {target_name} that they explain: {ranking}."]
        if negligible:
            report.append(f"Under {_NEGLIGIBLE_FRACTION:.0%} alone: {format_list(negligible, 6)}.")
    if is_chain:
        total_fraction = 1 - float(entropies.conditional_entropy[-1]) / entropies.target_entropy
        report.append(f"Together, the attributes explain {total_fraction:z.0%}.")
    if (granule_count := int(to_host(entropies.granule_counts).max())) > (object_count - entropies.n_missing) / 2:
        report.append(
            f"{'That total' if is_chain else 'This'} can overstate what is predictable: {granule_count:,} distinct "
            "combinations of values would explain much of a random target too."
        )
    return report


def _describe_prefix(totals: np.ndarray) -> str:
    """State how short a prefix of the chain nearly reaches the last of ``totals``, unless it takes the whole chain."""
    length = int(np.argmax(totals >= _SUFFICIENT_FRACTION * totals[-1])) + 1
    if length == len(totals):
        return ""
    return (
        f" {'The first reaches' if length == 1 else f'The first {length:,} reach'} {_SUFFICIENT_FRACTION:.0%} of that."
    )


def _format_ranking(gains: np.ndarray, names: list[str], gain_format: str) -> str:
    indices = [index for index in np.argsort(-gains, stable=True)[:_MAX_RANKED_ATTRIBUTES] if gains[index] > _MIN_BITS]
    return ", ".join(f"{shorten_text(names[index])} ({gain_format.format(gains[index])})" for index in indices)
