"""``gran reduce``."""

from __future__ import annotations

__lazy_modules__ = [
    "gran_gpu.cli.tables",
    "gran_gpu.criteria",
    "gran_gpu.data.files",
    "gran_gpu.reduction.problem",
    "gran_gpu.reduction.ranking",
    "gran_gpu.reports.reducts",
]

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Annotated

import gran_gpu as gg
from gran_gpu.cli.errors import format_message, print_notice
from gran_gpu.cli.options import (
    ColumnOptions,
    FormatOptions,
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
from gran_gpu.cli.tables import CommandInput, parse_columns, read_input
from gran_gpu.criteria import resolve_criterion
from gran_gpu.data.files import TABLE_SUFFIXES, write_columns
from gran_gpu.errors import InputError
from gran_gpu.reduction.problem import EXACT_DEFAULTS, GREEDY_DEFAULTS
from gran_gpu.reduction.ranking import Ranking, rank_attributes
from gran_gpu.reports.reducts import (
    build_ranking_report,
    build_reduct_report,
    build_reducts_report,
    compute_gains,
    find_entropy_sizes,
)
from gran_gpu.utils.text import format_count

if TYPE_CHECKING:
    from gran_gpu.criteria.objective import Criterion, Subset
    from gran_gpu.reduction.exact_results import Reducts
    from gran_gpu.reduction.results import Reduct

_SEARCH, _EXACT, _CRITERION = "Search", "Exact reducts", "Criterion options"
_CRITERION_HELP = (
    "kernel_relevance (default), kernel_loss, kernel_combination, fuzzy_dependency, neighborhood_dependency, "
    "conditional_entropy or dependency; with --no-target, relation_entropy (default) or intersection."
)
_DEFAULT_TIMEOUT_SECONDS = 60.0
_MAX_RANKING_ROWS = 200
_REDUCT_FIELDS = (
    "task",
    "baseline",
    "scores",
    "importances",
    "full_score",
    "higher_is_better",
    "sample_size",
    "proved",
    "n_candidates",
)


def reduce(
    file: TableFile,
    *,
    target: Target = None,
    no_target: NoTarget = False,
    criterion: Annotated[str, make_option("NAME", _CRITERION_HELP)] = "auto",
    task: Annotated[str, make_option("NAME", "classification or regression, instead of the inferred task.")] = "auto",
    output: Annotated[
        str | None, make_option("FILE", "Save the selected columns: .csv, .tsv, .xlsx or .parquet.")
    ] = None,
    ranking: Annotated[bool, make_flag("--ranking", "List every column's rank, weight and substitute.")] = False,
    require: Annotated[list[str] | None, make_option("COLS", "Select these in any case.", _SEARCH)] = None,
    groups: Annotated[
        str | None, make_option("COL", "Each row's subject, if a subject has several rows.", _SEARCH)
    ] = None,
    search: Annotated[str | None, make_option("NAME", "forward (default), backward or scan.", _SEARCH)] = None,
    tol: Annotated[
        float | None, make_option("X", "Give up this fraction of the gain for fewer attributes.", _SEARCH)
    ] = None,
    min_attributes: Annotated[int | None, make_option("N", "Select at least this many.", _SEARCH)] = None,
    max_attributes: Annotated[int | None, make_option("N", "Select at most this many.", _SEARCH)] = None,
    prune: Annotated[
        bool | None, make_flag("--prune/--no-prune", "Drop attributes that later ones make redundant.", _SEARCH)
    ] = None,
    seed: Annotated[int | None, make_option("N", "Seeds the sample of a large table. Default: 0.", _SEARCH)] = None,
    list_all: Annotated[
        bool, make_flag("--all", "List every minimal set that does as well as all columns.", _EXACT)
    ] = False,
    smallest: Annotated[bool, make_flag("--smallest", "Find one such set of minimum size.", _EXACT)] = False,
    limit: Annotated[int | None, make_option("N", "Stop --all at this many. Default: 1000000.", _EXACT)] = None,
    timeout: Annotated[
        float | None, make_option("SECONDS", f"Stop either after this. Default: {_DEFAULT_TIMEOUT_SECONDS:g}.", _EXACT)
    ] = None,
    price: Annotated[
        float | None, make_option("X", "The minimum gain of an attribute. Implies --criterion kernel_loss.", _CRITERION)
    ] = None,
    bins: Annotated[
        str | None,
        make_option("N", "Crisp criteria: bins per numeric column, 0 for none, or mdlp. Default: 5.", _CRITERION),
    ] = None,
    threshold: Annotated[
        float | None, make_option("X", "kernel_combination: the minimum similarity.", _CRITERION)
    ] = None,
    similarity: SimilarityOptions,
    columns: ColumnOptions,
    file_format: FormatOptions,
    run_options: RunOptions,
) -> None:
    """Select the columns that predict a target.

    With --no-target, select those that distinguish the rows.
    """
    search_options = get_given_options(
        search=search, tol=tol, min_attributes=min_attributes, max_attributes=max_attributes, prune=prune
    )
    if list_all and smallest:
        raise InputError("--all and --smallest are two searches. Pass only one: --all lists the smallest first.")
    if is_exact := list_all or smallest:
        reject_options(
            search_options | get_given_options(seed=seed, require=require, groups=groups, ranking=ranking or None),
            "does not apply to --all or --smallest",
        )
    else:
        reject_options(get_given_options(timeout=timeout), "applies only to --all and --smallest")
    if ranking:
        reject_options(
            get_given_options(search=search, prune=prune, no_target=no_target or None), "does not apply to --ranking"
        )
    if not list_all:
        reject_options(get_given_options(limit=limit), "applies only to --all")
    if columns.objects:
        reject_options(
            get_given_options(output=output),
            "cannot save attributes that come from long format. Use --json for their names",
        )
        reject_options(get_given_options(groups=groups), "does not apply to long format")
    criterion_options = get_given_options(price=price, threshold=threshold) | similarity.options
    if bins is not None:
        criterion_options["bins"] = parse_bins(bins)
    timeout = _DEFAULT_TIMEOUT_SECONDS if timeout is None else timeout

    with prepare_run(run_options, file, output, TABLE_SUFFIXES):
        source = read_input(file, file_format, columns, target, no_target=no_target, needs_target=True, groups=groups)
        options = get_given_options(
            attributes=source.only,
            criterion=_build_criterion(criterion, criterion_options, source, is_exact=is_exact),
            task=task,
        )
        if require:
            options["required"] = _find_required_attributes(source, require)
        if groups is not None:
            options["groups"] = source.sheet.frame.iloc[:, source.sheet.get_column_index(groups, "groups")]
        if list_all:
            reducts = gg.all_reducts(source.table, **options, **get_given_options(limit=limit), timeout=timeout)
            _save_columns(output, source, reducts.reducts[0])
            _present_reducts(run_options, source, _render_messages(reducts))
            return
        if ranking:
            ranks = rank_attributes(source.table, **options, **search_options, **get_given_options(rng=seed))
            _save_columns(output, source, ranks.reduct.attributes)
            _present_reduct(run_options, source, ranks.reduct, ranks)
            return
        if smallest:
            result = gg.minimum_reduct(source.table, **options, timeout=timeout)
        else:
            result = gg.reduct(source.table, **options, **search_options, **get_given_options(rng=seed))
        _save_columns(output, source, result.attributes)
        _present_reduct(run_options, source, result)


def _build_criterion(name: str, options: Mapping[str, object], source: CommandInput, *, is_exact: bool) -> Criterion:
    if name == "auto" and "price" in options and not is_exact:
        name = "kernel_loss"  # no other criterion has a price
    if name == "auto":
        name = (EXACT_DEFAULTS if is_exact else GREEDY_DEFAULTS)[source.target is None]
    criterion = resolve_criterion(name)
    if source.target is not None and not criterion.needs_target:
        raise InputError(f"--criterion {criterion.name} uses no target. Pass --no-target, and --ignore that column.")
    option_names = {field.name for field in fields(criterion)}  # type: ignore[arg-type]
    reject_options(
        {name: value for name, value in options.items() if name not in option_names},
        f"does not apply to the criterion {criterion.name}. Choose another with --criterion",
    )
    return replace(criterion, **options)  # type: ignore[type-var]


def _find_required_attributes(source: CommandInput, specs: Sequence[str]) -> list[str]:
    """Return the names of the attributes that ``--require`` lists. Its indices refer to the file's columns."""
    names = tuple(dict.fromkeys([*(source.sheet.names if source.sources else ()), *source.table.names]))
    required = [names[index] for index in parse_columns(specs, names, "require")]
    if excluded := [name for name in required if name not in source.table.names]:
        raise InputError(
            f"--require names {excluded[0]!r}, which is not an attribute: it is the target or is excluded."
        )
    return required


def _render_messages[Result: (Reduct, Reducts)](result: Result) -> Result:
    """Spell the parameters in the stop reason and the notes as flags."""
    return replace(
        result, stop_reason=format_message(result.stop_reason), notes=tuple(map(format_message, result.notes))
    )


def _save_columns(output: str | None, source: CommandInput, attributes: Subset) -> None:
    """Write the selected columns with the identifiers, the target and the weights, in the order of the file."""
    if output is None:
        return
    assert source.sources is not None
    identifiers = set(source.table.identifiers).difference(source.used)
    attribute_columns = (column for attribute in (*attributes, *identifiers) for column in source.sources[attribute])
    columns = sorted({*source.others, *attribute_columns})
    write_columns(output, source.sheet, columns, nominal=source.nominal)
    print_notice(f"Wrote {output}: {format_count(len(source.table), 'row')} × {format_count(len(columns), 'column')}.")


def _build_record(source: CommandInput, result: Reduct | Reducts, attributes: Subset) -> dict[str, object]:
    """Build the JSON fields that every search has."""
    return {
        "attributes": [source.table.names[attribute] for attribute in attributes],
        "n_objects": result.n_objects,
        "n_attributes": source.table.shape[1],
        "target": source.target,
        "criterion": result.criterion,
        "stop_reason": result.stop_reason,
        "identifiers": result.identifiers,
        "n_missing_target": result.n_missing_target,
        "n_zero_weight": result.n_zero_weight,
        "notes": result.notes,
    }


def _present_reduct(
    run_options: RunOptions, source: CommandInput, result: Reduct, ranking: Ranking | None = None
) -> None:
    result = replace(_render_messages(result), target_names=() if source.target is None else (source.target,))
    selected = set(result.attributes)
    unselected = [source.table.names[attribute] for attribute in source.used if attribute not in selected]
    record = _build_record(source, result, result.attributes) | {
        **{name: getattr(result, name) for name in _REDUCT_FIELDS},
        "gains": compute_gains(result),
        "not_selected": unselected,
        "curve": None if result.curve is None else result.curve._asdict(),
        "entropy_kept": {
            f"{fraction:.0%}": result.names[:size] for fraction, size in find_entropy_sizes(result).items()
        },
    }
    if ranking is None:
        report = build_reduct_report(result, unselected=unselected)
    else:
        report = build_ranking_report(replace(ranking, reduct=result), _MAX_RANKING_ROWS)
        record["ranking"] = ranking._get_records()
    if not selected and result.proved is None:
        report.append("To see the best candidates anyway, pass --min-attributes 3.")
    present_result(run_options, lambda: report, lambda: record, lambda plots: plots.plot_reduct(result))


def _present_reducts(run_options: RunOptions, source: CommandInput, result: Reducts) -> None:
    def build_record() -> dict[str, object]:
        classes = {name: getattr(result, name) for name in ("core", "relatively_necessary", "unnecessary")}
        counts = result.occurrences
        return _build_record(source, result, result.reducts[0]) | {
            "complete": result.complete,
            **{name: None if attributes is None else result.named(attributes) for name, attributes in classes.items()},
            "occurrences": None if counts is None else dict(zip(result.names, counts, strict=True)),
            "reducts": [result.named(reduct) for reduct in result.reducts],
        }

    present_result(
        run_options,
        lambda: build_reducts_report(result, target=source.target),
        build_record,
        lambda plots: plots.plot_reducts(result),
    )
