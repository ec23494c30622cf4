"""Reports on selections, for a reader who does not know rough sets."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from gran_gpu.reports.layout import MAX_ROWS, Grid, Report
from gran_gpu.utils.arrays import to_host
from gran_gpu.utils.text import format_count, format_list, shorten_text

if TYPE_CHECKING:
    from gran_gpu.reduction.exact_results import Reducts
    from gran_gpu.reduction.ranking import Ranking
    from gran_gpu.reduction.results import Reduct

_ENTROPY_FRACTIONS = (0.9, 0.95, 0.99)
_MAX_REDUCTS = 10

# By criterion, the name and the description of its score.
_SCORE_DESCRIPTIONS = {
    "kernel_relevance": (
        "error",
        "the prediction error on held-out rows with that many attributes, where 1 is guessing and 0 is perfect",
    ),
    "kernel_loss": (
        "error",
        "the error of predicting each row's target from similar rows, where 1 is guessing and 0 is perfect",
    ),
    "kernel_combination": (
        "roughness",
        "how much similar rows mix the classes, times how many rows are similar, where 0 is no mixing",
    ),
    "fuzzy_dependency": ("separation", "each row's dissimilarity to its nearest row of another class, from 0 to 1"),
    "conditional_entropy": ("entropy", "the uncertainty about the target among rows with equal attributes, in bits"),
    "dependency": ("dependency", "the fraction of rows whose class the attributes determine"),
    "relation_entropy": ("entropy", "how well the attributes distinguish the rows, in bits"),
    "intersection": ("sufficient", "1 once the attributes distinguish the rows as well as all attributes do"),
}


def get_score_description(criterion: str) -> tuple[str, str]:
    """Return the name of a criterion's score, and its description."""
    return _SCORE_DESCRIPTIONS.get(criterion, ("score", "the criterion's score"))


def compute_gains(result: Reduct) -> np.ndarray:
    """Compute how much each attribute improved the score. Tied scores, infinite ones included, differ by 0."""
    scores = np.append(result.baseline, to_host(result.scores)) * (1 if result.higher_is_better else -1)
    return np.subtract(scores[1:], scores[:-1], out=np.zeros(len(scores) - 1), where=scores[1:] != scores[:-1])


def find_entropy_sizes(result: Reduct) -> dict[float, int]:
    """Map 90%, 95% and 99% of the full entropy to the length of the first prefix of the selection that reaches it."""
    if result.criterion != "relation_entropy" or not result.full_score:
        return {}
    scores = to_host(result.scores)
    is_reached = {fraction: scores >= fraction * result.full_score for fraction in _ENTROPY_FRACTIONS}
    return {fraction: int(mask.argmax()) + 1 for fraction, mask in is_reached.items() if mask.any()}


def describe_selection(result: Reduct) -> str:
    """Return how many of the candidate attributes were selected."""
    return f"Selected {len(result.names):,} of {format_count(result.n_candidates or result.n_attributes, 'attribute')}"


def describe_targets(result: Reduct) -> str:
    names = [repr(shorten_text(name)) for name in result.target_names]
    return format_list(names, max_count=3) if names else "the target"


def _summarize_selection(result: Reduct) -> str:
    if result.task is None:
        return f"{describe_selection(result)} to distinguish the rows."
    return f"{describe_selection(result)} to predict {describe_targets(result)} ({result.task})."


def build_ranking_report(ranking: Ranking, max_rows: int = MAX_ROWS) -> Report:
    """Report the first ``max_rows`` attributes of a ranking, and the error of its selection."""
    result = ranking.reduct
    columns = ranking.names, to_host(ranking.weights), to_host(ranking.selection_frequencies), ranking.substitutes
    rows: list[Sequence[object]] = [
        (
            rank,
            shorten_text(name),
            weight,
            "yes" if rank <= len(result.names) else "no",
            f"{frequency:.0%}",
            substitute and shorten_text(substitute),
        )
        for rank, (name, weight, frequency, substitute) in enumerate(
            zip(*(column[:max_rows] for column in columns), strict=True), 1
        )
    ]
    if len(ranking.names) > max_rows:
        rows.append((None, f"({len(ranking.names) - max_rows:,} more)", None, None, None, None))
    score = float(to_host(result.scores)[-1]) if result.names else result.baseline
    full_score = "" if result.full_score is None else f" and {result.full_score:.4f} with all attributes"
    return [
        _summarize_selection(result),
        Grid(("rank", "attribute", "weight", "selected", "frequency", "substitute"), rows),
        "Weight is an attribute's influence in the model of all attributes. Frequency is the fraction of "
        "cross-validation folds that select it. Its substitute is a selected attribute that explains most of it.",
        "",
        f"The held-out error is {score:.4f} with the selection{full_score}, where 1 is guessing and 0 is perfect.",
        f"Stopped: {result.stop_reason}.",
        *_format_remarks(result),
    ]


def build_reduct_report(result: Reduct, *, unselected: Sequence[str] = ()) -> Report:
    """Report one selection. ``unselected`` names the other candidate attributes."""
    report: Report = [_summarize_selection(result)]
    if result.names:
        report += _tabulate_steps(result)
    if sizes := find_entropy_sizes(result):
        rows = [
            (f"{fraction:.0%}", size, format_list(result.names[:size], max_length=70))
            for fraction, size in sizes.items()
        ]
        report += ["", "Fewer attributes keep most of the entropy:", Grid(("kept", "steps", "attributes"), rows)]
    report += ["", f"Stopped: {result.stop_reason}."]
    if unselected:
        report.append(f"Not selected: {format_list(unselected)}.")
    return [*report, *_format_remarks(result)]


def _tabulate_steps(result: Reduct) -> Report:
    score_name, description = get_score_description(result.criterion)
    columns = (
        map(shorten_text, result.names),
        to_host(result.scores),
        compute_gains(result),
        to_host(result.importances),
    )
    rows: list[Sequence[object]] = [(step, *cells) for step, cells in enumerate(zip(*columns, strict=True), 1)]
    if len(rows) > MAX_ROWS:
        rows[MAX_ROWS - 2 : -1] = [(None, f"({len(rows) - MAX_ROWS + 1:,} more)", None, None, None)]
    rows.insert(0, (None, "(no attributes)", result.baseline, None, None))
    if result.full_score is not None:
        rows.append((None, "(all attributes)", result.full_score, None, None))
    return [
        Grid(("step", "attribute", score_name, "gain", "importance"), rows),
        f"The {score_name} column is {description}. {'Higher' if result.higher_is_better else 'Lower'} is better "
        f"(criterion {result.criterion}).",
        "Gain is what an attribute added to those above it. Importance is what is lost if it alone is dropped.",
    ]


def build_reducts_report(result: Reducts, *, target: str | None = None) -> Report:
    """Report a list of exact reducts. ``target`` is the name of the target."""
    subject = "the classes" if target is None else f"the values of {shorten_text(target)!r}"
    subject = "these rows" if result.criterion in ("intersection", "relation_entropy") else f"{subject} in these rows"
    count, size_counts = format_count(len(result.reducts), "reduct"), Counter(map(len, result.reducts))
    sizes = [f"{size_count:,} of size {size:,}" for size, size_count in sorted(size_counts.items())]
    report: Report = [
        f"Found {count}, and there are no others." if result.complete else f"Found {count}, but there may be more.",
        f"A reduct is a minimal set of attributes that distinguishes {subject} as well as all attributes do "
        f"(criterion {result.criterion}). It need not be the best at predicting new rows.",
        Grid(
            ("size", "the smallest reducts" if result.complete else "the smallest found"),
            [
                (len(reduct), format_list(result.named(reduct), max_count=20, max_length=80))
                for reduct in result.reducts[:_MAX_REDUCTS]
            ],
        ),
        f"Reducts by size: {format_list(sizes)}.",
    ]
    if result.occurrences is not None and any(result.occurrences):
        occurrences = count_occurrences(result)
        rows: list[Sequence[object]] = [
            (shorten_text(result.names[attribute]), reduct_count, reduct_count / len(result.reducts))
            for attribute, reduct_count in occurrences[:MAX_ROWS]
        ]
        if len(occurrences) > MAX_ROWS:
            rows.append((f"({len(occurrences) - MAX_ROWS:,} more)", None, None))
        report.append(Grid(("attribute", "reducts with it", "fraction"), rows))
    for heading, attributes in (("In every reduct (the core)", result.core), ("In no reduct", result.unnecessary)):
        report.append(f"{heading}: {'not known' if attributes is None else format_list(result.named(attributes))}.")
    if not result.complete:
        report.append(f"Stopped: {result.stop_reason}.")
    return [*report, *_format_remarks(result)]


def count_occurrences(result: Reducts) -> list[tuple[int, int]]:
    """Return each attribute of the listed reducts with the number that contain it, the most frequent first."""
    counts = Counter(attribute for reduct in result.reducts for attribute in reduct)
    return sorted(counts.items(), key=lambda item: (-item[1], item[0]))


def _format_remarks(result: Reduct | Reducts) -> list[str]:
    return [shorten_text(remark, 400) for remark in result.remarks]
