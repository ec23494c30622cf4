"""``gran predict``."""

from __future__ import annotations

__lazy_modules__ = [
    "gran_gpu.data.attribute_types",
    "gran_gpu.data.files",
    "gran_gpu.data.files.syntax",
    "gran_gpu.prediction.rules.results",
    "gran_gpu.reports.rules",
    "pandas",
]

from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import pandas as pd

from gran_gpu.cli.errors import print_note, print_notice
from gran_gpu.cli.options import AsJson, FormatOptions, RunOptions, TableFile, get_given_options, make_flag, make_option
from gran_gpu.cli.running import prepare_run, print_result
from gran_gpu.data.attribute_types import CategoryType
from gran_gpu.data.files import TABLE_SUFFIXES, Sheet, read_sheet, write_columns
from gran_gpu.data.files.syntax import normalize_cell
from gran_gpu.errors import InputError
from gran_gpu.prediction.rules.results import RuleSet
from gran_gpu.reports.rules import build_prediction_report
from gran_gpu.utils.text import format_count, format_list


def predict(
    file: TableFile,
    *,
    rules: Annotated[str, make_option("FILE", "The .json file that gran rules saved.")],
    output: Annotated[str | None, make_option("FILE", "Save the rows with their predictions: .csv, .xlsx, ...")] = None,
    explain: Annotated[bool, make_flag("--explain", "Also give the rule that decided each row.")] = False,
    json: AsJson = False,
    missing: Annotated[
        list[str] | None, make_option("TEXT", "A marker of missing values, such as -999. Repeatable.", "File format")
    ] = None,
    default_missing: Annotated[
        bool,
        make_flag(
            "--default-missing/--no-default-missing", "Whether NA, ? and similar markers are missing.", "File format"
        ),
    ] = True,
    file_format: FormatOptions,
) -> None:
    """Predict a class for each row, with saved rules."""
    with prepare_run(RunOptions(backend="numpy"), file, output, TABLE_SUFFIXES):
        rule_set = RuleSet.from_json(Path(rules))
        sheet = read_sheet(file, default_missing=default_missing, **get_given_options(file_format, missing=missing))
        print_notice(f"Read {sheet.description}.")
        for note in sheet.notes:
            print_note(note)
        frame, nominal_indices = _read_attributes(sheet, rule_set)
        decisions = rule_set.explain(frame)
        expected = None
        column_names = _match_names(sheet.names, [rule_set.target])
        if rule_set._schema.has_names and rule_set.target in column_names:
            classes = pd.Index(rule_set.classes).tolist()
            expected = _read_labels(sheet, column_names.index(rule_set.target), classes)
            _note_unseen_labels(rule_set.target, expected, classes)
        names = ["prediction", "rule", "conditions", "confidence", "match"] if explain else ["prediction"]
        columns = {name: decisions[name].to_numpy() for name in names}
        if output is not None:
            if len({type(label) for label in rule_set.classes}) > 1 or isinstance(rule_set.classes[0], pd.Interval):
                columns["prediction"] = columns["prediction"].astype(str)  # no file has such a column type
            write_columns(output, sheet, range(len(sheet.names)), added=columns, nominal=nominal_indices)
            print_notice(f"Wrote {output}: {format_count(len(frame), 'row')}, with {format_list(names)} at the end.")
        if json:
            print_result({name: decisions[name].tolist() for name in names}, as_json=True)
        else:
            print_result(build_prediction_report(decisions, expected, names), as_json=False)


def _read_attributes(sheet: Sheet, rule_set: RuleSet) -> tuple[pd.DataFrame, list[int]]:
    """Return the sheet's columns, typed as in training, and the indices of those that the rules use as labels."""
    schema, frame, nominal_indices = rule_set._schema, sheet.frame.copy(deep=False), []
    has_header = sheet._parser is None or sheet._parser.grid.has_header
    if not has_header and schema.has_names and not set(schema.column_names) <= set(sheet.names):
        # The names x0, x1, ... count the columns, so they shift if one is left out.
        raise InputError(
            f"{sheet.path} has no header, so it needs all the columns of the training file, in the same order: "
            f"{format_list([repr(name) for name in schema.column_names])}.",
            hint="If its first row has the names, pass --header.",
        )
    frame.columns = _match_names(sheet.names, schema.column_names)
    indices = {name: index for index, name in enumerate(frame.columns)}
    if not schema.has_names:
        indices = dict(zip(schema.column_names, indices.values(), strict=False))
    for name, attribute_type in zip(schema.names, schema.types, strict=True):
        if (index := indices.get(name)) is None:
            continue  # `explain` names all the absent columns
        if isinstance(attribute_type, CategoryType):
            frame.isetitem(index, _read_labels(sheet, index, attribute_type.labels))
            nominal_indices.append(index)
            _note_unseen_labels(name, frame.iloc[:, index], attribute_type.labels)
        elif index in sheet.ambiguities:
            raise InputError(f"{sheet.path}: ", sheet.ambiguities[index], ".")
        elif sheet._parser is not None and index in sheet._parser.notes:
            print_note(sheet._parser.notes[index])
    return frame, nominal_indices


def _match_names(names: Sequence[str], training_names: Collection[str | None]) -> list[str]:
    """Spell ``names`` as in training, where exactly one name and one training name agree apart from letter case."""
    spellings = [name for name in training_names if name is not None]
    counts = Counter(name.casefold() for name in (*names, *spellings))
    unambiguous = {name.casefold(): name for name in spellings if counts[name.casefold()] == 2}
    return [unambiguous.get(name.casefold(), name) for name in names]


def _note_unseen_labels(name: str | None, column: pd.Series, labels: Sequence[Hashable]) -> None:
    """Print a note if ``column`` has values outside ``labels``, since a misspelled label changes the results."""
    unseen = column[column.notna() & ~column.isin(labels)]
    if len(unseen):
        print_note(
            f"Column {name!r} has {format_count(len(unseen), 'row')} with a value that the training data lacked: "
            f"{format_list([repr(value) for value in unseen.unique()], 5)}. "
            f"The known values are {format_list([repr(label) for label in labels], 5)}."
        )


def _read_labels(sheet: Sheet, index: int, labels: Sequence[Hashable]) -> pd.Series:
    """Match a column's cells to ``labels``. The type that this file suggests may differ from that in training.

    For example, the labels "1", "2" and "other" are text, but a file with only the first two holds numbers.
    """
    column = sheet.frame.iloc[:, index]
    if sheet._grid is not None and index not in sheet._grid.parsed:
        texts = sheet._grid.get_cells(index).to_pandas()
    else:
        texts = column.astype(object).map(lambda cell: str(cell).removesuffix(".0"), na_action="ignore")
    codes, words = pd.factorize(texts.fillna(""))
    first_rows = pd.Series(codes).drop_duplicates().index
    known = {str(label): label for label in labels} | {label: label for label in labels}
    is_text = any(isinstance(label, str) for label in labels)

    def match_cell(word: str, value: object) -> object:
        if word in known:
            return known[word]
        if pd.isna(value) is True:
            return None
        with suppress(ValueError):
            value = float(word) if isinstance(value, str) and not is_text else value
        return known.get(value, word if is_text else value) if isinstance(value, Hashable) else word

    cells = map(match_cell, map(normalize_cell, words), column.iloc[first_rows].tolist())
    return pd.Series(list(cells), dtype=object).take(codes).set_axis(column.index)
