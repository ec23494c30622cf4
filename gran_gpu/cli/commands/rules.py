"""``gran rules``."""

from __future__ import annotations

__lazy_modules__ = [
    "gran_gpu.cli.tables",
    "gran_gpu.prediction.rules.induction",
    "gran_gpu.prediction.rules.serialization",
    "gran_gpu.reports.rules",
]

from dataclasses import replace
from typing import Annotated

from gran_gpu.cli.errors import print_note, print_notice
from gran_gpu.cli.options import (
    AsJson,
    ColumnOptions,
    FormatOptions,
    RunOptions,
    TableFile,
    Target,
    get_given_options,
    make_flag,
    make_option,
)
from gran_gpu.cli.running import prepare_run, print_result
from gran_gpu.cli.tables import read_input
from gran_gpu.errors import InputError
from gran_gpu.prediction.rules.induction import induce_rules
from gran_gpu.prediction.rules.serialization import build_record
from gran_gpu.reports.rules import MAX_RULES, build_rule_report
from gran_gpu.utils.text import format_count, format_list

_MAX_PLAUSIBLE_CLASS_CODES = 10


def rules(
    file: TableFile,
    *,
    target: Target = None,
    kind: Annotated[
        str | None, make_option("NAME", "pruned (default): a short ordered list. certain or possible: exact rules.")
    ] = None,
    penalty: Annotated[
        float | None, make_option("X", "The errors that one condition must prevent. Larger gives fewer rules.")
    ] = None,
    output: Annotated[str | None, make_option("FILE", "Save the rules as .json, for gran predict.")] = None,
    show_all: Annotated[bool, make_flag("--all", "Print every rule of a long list.")] = False,
    json: AsJson = False,
    columns: ColumnOptions,
    file_format: FormatOptions,
) -> None:
    """Induce if-then rules that predict a column."""
    with prepare_run(RunOptions(backend="numpy"), file, output, (".json",)):
        source = read_input(file, file_format, columns, target, no_target=False)
        if source.target is None:
            raise InputError(
                f"Name the column to predict with --target, such as --target {source.sheet.names[-1]!r}.",
                hint=f"The columns are {format_list([repr(name) for name in source.sheet.names])}.",
            )
        rule_set = induce_rules(source.table, attributes=source.only, **get_given_options(kind=kind, penalty=penalty))
        rule_set = replace(rule_set, target=source.target)
        is_quantity = rule_set.classes.dtype.kind in "iuf" and not source.table._is_target_categorical
        if is_quantity and len(rule_set.classes) > _MAX_PLAUSIBLE_CLASS_CODES:
            print_note(
                f"Each of the {len(rule_set.classes):,} numbers in {source.target!r} is a separate class. "
                "If it is a quantity, cut it into a few intervals first."
            )
        if output is not None:
            rule_set.to_json(output)
            print_notice(f"Wrote {output}: {format_count(len(rule_set), 'rule')}.")
        max_count = None if show_all else MAX_RULES
        print_result(build_record(rule_set) if json else build_rule_report(rule_set, max_count), as_json=json)
