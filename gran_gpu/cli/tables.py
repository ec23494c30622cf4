"""Reading the table that a file and the column options describe."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from typing import TYPE_CHECKING

import numpy as np

from gran_gpu.cli.errors import print_note, print_notice
from gran_gpu.cli.options import ColumnOptions, FormatOptions, get_given_options, reject_options
from gran_gpu.data.files import Sheet, read_sheet
from gran_gpu.data.naming import get_column_index
from gran_gpu.data.table import Table, as_table
from gran_gpu.errors import InputError
from gran_gpu.utils.text import format_count, format_list, make_unique_name, shorten_text

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class CommandInput:
    """A table, and how its attributes correspond to the columns of the file."""

    sheet: Sheet
    table: Table
    target: str | None
    only: tuple[int, ...] | None
    """The attribute indices that ``--only`` selects, in its order. None selects all except identifiers."""
    sources: Sequence[Sequence[int]] | None
    """The sheet's column indices for each attribute. None in long format, where rows are not objects."""
    others: tuple[int, ...]
    """The sheet's column indices for the target, the groups and the weights. In long format, those for the objects."""
    nominal: tuple[int, ...] = ()
    """The sheet's column indices that ``--nominal`` names, whose text an output file must keep."""

    @property
    def used(self) -> tuple[int, ...]:
        """The indices of the attributes to analyze."""
        return self.table._get_attribute_indices(self.only, warn=False)

    @property
    def object_names(self) -> Sequence[object] | None:
        """Each object's key in long format, or else its value in the first identifier column, if there is one."""
        if self.sources is None:
            return [" ".join(map(str, key)) if isinstance(key, tuple) else key for key in self.table.objects or ()]
        if not self.table.identifiers:
            return None
        return self.sheet.frame.iloc[:, self.sources[self.table.identifiers[0]][0]].tolist()


def read_input(
    file: str,
    file_format: FormatOptions,
    columns: ColumnOptions,
    target: str | None = None,
    *,
    no_target: bool,
    needs_target: bool = False,
    groups: str | None = None,
) -> CommandInput:
    """Read a table, and print one line about it and its notes. A target that the file declares is not an attribute."""
    if no_target:
        reject_options(get_given_options(target=target), "and --no-target are mutually exclusive. Pass only one")
    sheet = read_sheet(
        file, **get_given_options(file_format, missing=columns.missing, default_missing=columns.default_missing)
    )
    target = sheet.get_target_name(sheet.default_target if target is None and not no_target else target)
    if target is None and needs_target and not no_target:
        raise InputError(
            f"Name the column to predict with --target, such as --target {sheet.names[-1]!r}, or pass --no-target.",
            hint=f"The columns are {format_list([repr(name) for name in sheet.names])}.",
        )
    if get_given_options(objects=columns.objects, attributes=columns.attributes, values=columns.values):
        source = _read_long_format(sheet, columns, target)
    else:
        source = _read_wide_format(sheet, columns, target, groups)
    if columns.only:
        source = replace(source, only=_resolve_only(source, columns.only))
    print_notice(f"Read {sheet.description}; {_describe_attributes(source, columns)}.")
    for note in (*sheet.notes, *source.table.notes):
        print_note(note)
    # The notes name the identifiers, so the table must not warn about them again.
    return replace(source, table=source.table._replace(_unreported_identifiers=[]))


def parse_columns(specs: Sequence[str] | None, names: Sequence[str], option: str) -> tuple[int, ...]:
    """Parse lists such as ``a,b`` and ranges such as ``a..z`` into indices. An exact name has precedence over both.

    >>> parse_columns(["a,b", "c..last,0"], ["x", "a,b", "c", "d"], "only")
    (1, 2, 3, 0)
    """
    folded_names = {name.strip().casefold() for name in names}

    def split_spec(spec: str, separator: str) -> list[str]:
        return [spec] if spec.strip().casefold() in folded_names else spec.split(separator)

    indices: list[int] = []
    for item in (item for spec in specs or () for item in split_spec(spec, ",")):
        bounds = [get_column_index(bound, names, option) for bound in split_spec(item, "..")]
        step = 1 if bounds[0] <= bounds[-1] else -1
        indices += range(bounds[0], bounds[-1] + step, step)
    return tuple(dict.fromkeys(indices))


def _read_wide_format(sheet: Sheet, columns: ColumnOptions, target: str | None, groups: str | None) -> CommandInput:
    reject_options(get_given_options(counts=columns.counts), "applies only with --objects, --attributes and --values")
    ignored = set(parse_columns(columns.ignore, sheet.names, "ignore"))
    histograms = _parse_histograms(sheet, columns.histogram or ())
    histogram_columns = [index for indices in histograms.values() for index in indices]
    non_attributes: tuple[int, ...] = () if target is None else (sheet.get_column_index(target),)
    if groups is not None:
        non_attributes += (sheet.get_column_index(groups, "groups"),)
    weights = None
    if columns.weights is not None:
        non_attributes += (sheet.get_column_index(columns.weights, "weights"),)
        weights = _get_numeric_column(sheet, non_attributes[-1], "weights")
    if repeated := [index for index, count in Counter([*non_attributes, *histogram_columns]).items() if count > 1]:
        raise InputError(
            f"Column {sheet.names[repeated[0]]!r} is named twice in --target, --groups, --weights and --histogram."
        )
    if target is None and sheet.default_target is not None:
        ignored.add(sheet.get_column_index(sheet.default_target))
    if columns.only:
        selected = set(parse_columns(columns.only, [*sheet.names, *histograms], "only"))
        if not selected.difference(ignored, non_attributes, histogram_columns):
            raise InputError("--only selects no attribute.", hint="Name a column that is not the target or ignored.")
        ignored |= set(range(len(sheet.names))) - selected
    excluded = sorted({*ignored, *non_attributes}.difference(histogram_columns))
    nominal = parse_columns(columns.nominal, sheet.names, "nominal")
    table = sheet.table(
        target=target,
        nominal=nominal,
        ignore=excluded,
        histograms={name: [sheet.names[index] for index in indices] for name, indices in histograms.items()},
    )
    input_columns = sheet.get_attribute_columns(target, excluded)
    sources = [[input_columns[index] for index in indices] for indices in table.schema.source_indices]
    return CommandInput(sheet, as_table(table, weights=weights), target, None, sources, non_attributes, nominal)


def _resolve_only(source: CommandInput, specs: Sequence[str]) -> tuple[int, ...]:
    """Return the attributes that ``--only`` names. Its indices refer to the file's columns, except in long format."""
    names = source.table.names
    if source.sources is not None:
        names = tuple(dict.fromkeys([*source.sheet.names, *names]))
    attribute_indices = {name: index for index, name in enumerate(source.table.names)}
    selected_names = (names[index] for index in parse_columns(specs, names, "only"))
    return tuple(attribute_indices[name] for name in selected_names if name in attribute_indices)


def _parse_histograms(sheet: Sheet, specs: Sequence[str]) -> dict[str, tuple[int, ...]]:
    """Return each histogram's name and column indices, in the order of the file."""
    histograms: dict[str, tuple[int, ...]] = {}
    for spec in specs:
        name, _, column_spec = spec.partition("=") if "=" in spec else ("", "", spec)
        if len(indices := parse_columns([column_spec], sheet.names, "histogram")) < 2:
            raise InputError(f"--histogram {spec!r} names one column, but needs two or more, such as a,b or a..z.")
        prefix = _find_common_prefix([sheet.names[index] for index in indices]).strip("_-. ")
        histograms[make_unique_name(name or prefix or "histogram", {*sheet.names, *histograms})] = indices
    return dict(sorted(histograms.items(), key=lambda item: item[1]))


def _find_common_prefix(names: Sequence[str]) -> str:
    equal_columns = takewhile(lambda characters: len(set(characters)) == 1, zip(*names, strict=False))
    return "".join(characters[0] for characters in equal_columns)


def _get_numeric_column(sheet: Sheet, index: int, option: str) -> np.ndarray:
    if index in sheet.ambiguities:
        raise InputError(f"{sheet.path}: ", sheet.ambiguities[index], ".")
    if (column := sheet.frame.iloc[:, index]).dtype.kind not in "iuf":
        raise InputError(f"--{option} names {sheet.names[index]!r}, which is not numeric.")
    return column.to_numpy(dtype=float, na_value=np.nan)


def _read_long_format(sheet: Sheet, columns: ColumnOptions, target: str | None) -> CommandInput:
    if columns.objects is None or columns.attributes is None or columns.values is None:
        raise InputError(
            "Long format needs all of --objects, --attributes and --values.", hint="To select columns, use --only."
        )
    reject_options(
        get_given_options(ignore=columns.ignore, nominal=columns.nominal, histogram=columns.histogram),
        "does not apply to long format, which reads only the columns that it names. To select attributes, use --only",
    )
    object_columns = parse_columns(columns.objects, sheet.names, "objects")
    attribute_columns = parse_columns(columns.attributes, sheet.names, "attributes")
    if columns.counts is not None:
        _get_numeric_column(sheet, sheet.get_column_index(columns.counts, "counts"), "counts")
    table = Table.from_long(
        sheet.frame, objects=object_columns, attributes=attribute_columns, values=columns.values, counts=columns.counts
    )

    def get_object_values(column: str | None, option: str) -> pd.Series | None:
        if column is None:
            return None
        name, keys = (
            sheet.names[sheet.get_column_index(column, option)],
            [sheet.names[index] for index in object_columns],
        )
        groups = sheet.frame.groupby(keys, sort=True, observed=True)[name]
        if (value_counts := groups.nunique()).max() > 1:
            raise InputError(
                f"--{option} {name!r} must have one value per object, but varies in {value_counts.idxmax()!r}."
            )
        return groups.first()

    table = as_table(table, get_object_values(target, "target"), weights=get_object_values(columns.weights, "weights"))
    return CommandInput(sheet, table, target, None, None, object_columns)


def _describe_attributes(source: CommandInput, columns: ColumnOptions) -> str:
    table, sheet = source.table, source.sheet
    kind_counts = Counter(table.kinds[index] for index in source.used)
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in kind_counts.items())
    clauses = [f"{format_count(len(table), 'object')} in long format"] if source.sources is None else []
    clauses.append(f"using {format_count(len(source.used), 'attribute')} ({kinds})")
    if source.target is not None:
        clauses.append(f"target {shorten_text(source.target)!r}")
    elif sheet.default_target is not None:
        clauses.append(f"excluding the declared target {shorten_text(sheet.default_target)!r}")
    if columns.weights is not None:
        clauses.append(f"weights {shorten_text(sheet.names[sheet.get_column_index(columns.weights)])!r}")
    return "; ".join(clauses)
