"""The options that commands share. A parameter annotated with one of the dataclasses expands to all its fields."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, is_dataclass
from functools import wraps
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer.models import OptionInfo

from gran_gpu.errors import InputError
from gran_gpu.utils.validation import validate_choice

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

type KeywordArguments = dict[str, Any]
"""Keyword arguments for a library call, which validates them."""

_FORMAT, _COLUMNS, _DISTRIBUTIONS = "File format", "Columns", "Distributions"
_SIMILARITY, _EXECUTION = "Similarity", "Execution"


def make_option(metavar: str, text: str, section: str | None = None) -> OptionInfo:
    """Declare an option that takes a value, with its help ``text`` under the heading ``section``."""
    return typer.Option(metavar=metavar, help=text, rich_help_panel=section, show_default=False)


def make_flag(names: str, text: str, section: str | None = None) -> OptionInfo:
    """Declare a Boolean option, with its help ``text`` under the heading ``section``."""
    return typer.Option(names, help=text, rich_help_panel=section, show_default=False)


# These are assignments, because typer ignores the metadata of a `type` alias.
TableFile = Annotated[
    str,
    typer.Argument(
        metavar="FILE",
        help="CSV or other delimited text, Excel, ARFF, KEEL or Parquet; or sample:wine, sample:breast-cancer or "
        "sample:digits.",
    ),
]
Target = Annotated[str | None, make_option("COL", "The column to predict: its name, first, last, or its index from 0.")]
NoTarget = Annotated[bool, make_flag("--no-target", "Use no target, and exclude one that the file declares.")]
AsJson = Annotated[bool, make_flag("--json", "Print the result as JSON.")]


@dataclass(frozen=True)
class FormatOptions:
    """How to parse the input file."""

    header: Annotated[bool | None, make_flag("--header/--no-header", "Whether row 1 has the names.", _FORMAT)] = None
    encoding: Annotated[str | None, make_option("NAME", "The text encoding, such as cp1250.", _FORMAT)] = None
    separator: Annotated[str | None, make_option("CHAR", "One character, tab or space.", _FORMAT)] = None
    decimal: Annotated[str | None, make_option("CHAR", "The decimal mark: a point or a comma.", _FORMAT)] = None
    sheet: Annotated[str | None, make_option("NAME", "An Excel sheet's name, or its index from 0.", _FORMAT)] = None


@dataclass(frozen=True)
class ColumnOptions:
    """How the file's columns become attributes."""

    only: Annotated[list[str] | None, make_option("COLS", "Use only these, in order: a,b or a..z.", _COLUMNS)] = None
    ignore: Annotated[list[str] | None, make_option("COLS", "Exclude these.", _COLUMNS)] = None
    nominal: Annotated[list[str] | None, make_option("COLS", "Treat these as categories.", _COLUMNS)] = None
    missing: Annotated[
        list[str] | None, make_option("TEXT", "A marker of missing values, such as -999. Repeatable.", _COLUMNS)
    ] = None
    default_missing: Annotated[
        bool | None,
        make_flag("--default-missing/--no-default-missing", "Whether NA, ? and similar markers are missing.", _COLUMNS),
    ] = None
    weights: Annotated[str | None, make_option("COL", "The weight of each row.", _COLUMNS)] = None
    histogram: Annotated[
        list[str] | None,
        make_option("[NAME=]COLS", "Join columns of counts into one attribute. Repeatable.", _DISTRIBUTIONS),
    ] = None
    objects: Annotated[list[str] | None, make_option("COLS", "Long format: the row's object.", _DISTRIBUTIONS)] = None
    attributes: Annotated[
        list[str] | None, make_option("COLS", "Long format: the row's attribute.", _DISTRIBUTIONS)
    ] = None
    values: Annotated[str | None, make_option("COL", "Long format: the row's outcome.", _DISTRIBUTIONS)] = None
    counts: Annotated[str | None, make_option("COL", "Long format: the row's count. Default: 1.", _DISTRIBUTIONS)] = (
        None
    )


@dataclass(frozen=True)
class SimilarityOptions:
    """How to compare two objects."""

    kernel: Annotated[
        str | None, make_option("NAME", "gaussian (default), exponential, rational_quadratic or linear.", _SIMILARITY)
    ] = None
    width: Annotated[
        float | None, make_option("X", "The kernel width: the distance over which similarity decays.", _SIMILARITY)
    ] = None
    metric: Annotated[
        str | None, make_option("NAME", "euclidean (default), manhattan, chebyshev or cosine.", _SIMILARITY)
    ] = None
    scale: Annotated[str | None, make_option("NAME", "minmax (default), standard or none.", _SIMILARITY)] = None
    divergence: Annotated[
        str | None, make_option("NAME", "bhattacharyya (default), hellinger or inner_product.", _SIMILARITY)
    ] = None

    @property
    def options(self) -> KeywordArguments:
        """The given options, as the library's keyword arguments."""
        if self.scale is not None:
            validate_choice("scale", self.scale, ("minmax", "standard", "none"))
        return get_given_options(self) | ({"scale": None} if self.scale == "none" else {})


@dataclass(frozen=True)
class RunOptions:
    """Where to compute, and how to output the result."""

    json: AsJson = False
    plot: Annotated[str | None, make_option("FIG", "Save a plot: .png, .svg or .pdf.")] = None
    backend: Annotated[str | None, make_option("NAME", "auto (default), numpy (CPU) or cupy (GPU).", _EXECUTION)] = None
    float32: Annotated[bool, make_flag("--float32", "Use single precision, for speed on a GPU.", _EXECUTION)] = False
    threads: Annotated[int | None, make_option("N", "The number of CPU threads. Default: all.", _EXECUTION)] = None
    scheduler: Annotated[str | None, make_option("ADDRESS", "Compute on this Dask cluster.", _EXECUTION)] = None


def get_given_options(group: DataclassInstance | None = None, /, **options: object) -> KeywordArguments:
    """Return the fields of ``group`` and the ``options`` that are not None. The library defaults the others."""
    return {name: value for name, value in (options | (asdict(group) if group else {})).items() if value is not None}


def parse_bins(text: str) -> int | Literal["mdlp"] | None:
    """Convert the value of ``--bins`` to that of ``bins=``."""
    if text.lower() == "mdlp":
        return "mdlp"
    if not text.isdecimal():
        raise InputError(f"--bins is {text!r}, but must be a number of bins, 0 for none, or mdlp.")
    return int(text) or None


def format_flag(name: str) -> str:
    """Format the parameter ``name`` as a flag."""
    return f"--{name.replace('_', '-')}"


def reject_options(options: Mapping[str, object], reason: str) -> None:
    """Raise `InputError` for the first of ``options``, which would have no effect."""
    for name in options:
        raise InputError(f"{format_flag(name)} {reason}.")


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Wrap ``command`` in the flat signature that typer needs. The wrapper reassembles each dataclass."""
    parameters = inspect.signature(command, eval_str=True).parameters
    group_types: dict[str, type] = {name: parameter.annotation for name, parameter in parameters.items()}
    group_types = {name: annotation for name, annotation in group_types.items() if is_dataclass(annotation)}
    group_fields = {name: inspect.signature(group, eval_str=True).parameters for name, group in group_types.items()}
    flat_parameters = [
        parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for name in parameters
        for parameter in group_fields.get(name, {name: parameters[name]}).values()
    ]

    @wraps(command)
    def run_command(**values: object) -> None:
        groups = {
            name: group_type(**{field: values.pop(field) for field in group_fields[name]})
            for name, group_type in group_types.items()
        }
        command(**values, **groups)

    run_command.__signature__ = inspect.Signature(flat_parameters)  # type: ignore[attr-defined]
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in flat_parameters}
    return run_command
