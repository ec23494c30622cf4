"""The result of enumerating all reducts."""

from __future__ import annotations

__lazy_modules__ = ["gran_gpu.plots.reducts", "gran_gpu.reports.layout", "gran_gpu.reports.reducts"]

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from gran_gpu.criteria.objective import Subset
from gran_gpu.plots.reducts import plot_reducts
from gran_gpu.reduction.results import Reduct
from gran_gpu.reports.layout import render_html
from gran_gpu.reports.reducts import build_reducts_report
from gran_gpu.utils.text import escape_control_characters, format_list

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_REDUCTS_SHOWN = 10
_MAX_NAMES_SHOWN = 20
_MAX_LINE_LENGTH = 400


@dataclass(frozen=True)
class Reducts:
    """The result of `all_reducts`: the reducts that were found, and the class of each attribute.

    Attributes
    ----------
    reducts : tuple of tuple of int
        Each reduct as sorted indices in the input. The smallest reducts come first.
    complete : bool
        Whether there is no other reduct.
    stop_reason : str
        Why the enumeration ended.
    core, relatively_necessary, unnecessary : tuple of int or None
        The attributes that are in every reduct, in some but not all, and in none. None if unknown.
    occurrences : tuple of int or None
        For each attribute in the input, the number of reducts that contain it. None unless ``complete``.
    names : tuple of str
        The name of each attribute in the input.
    criterion : str
        The name of the criterion.
    n_objects, identifiers, n_missing_target, n_zero_weight, notes, remarks
        As in `Reduct`.
    sample_size : None
        Exact reducts use every object.

    Examples
    --------
    >>> from gran_gpu import all_reducts
    >>> result = all_reducts([[0, 0, 0], [1, 0, 0], [0, 1, 1]], [0, 1, 1])
    >>> result.complete, result.core, result.occurrences
    (True, (0,), (2, 1, 1))
    """

    reducts: tuple[Subset, ...]
    complete: bool
    stop_reason: str
    core: Subset | None
    relatively_necessary: Subset | None
    unnecessary: Subset | None
    occurrences: tuple[int, ...] | None
    names: tuple[str, ...]
    criterion: str
    n_objects: int
    identifiers: tuple[str, ...] = ()
    n_missing_target: int = 0
    n_zero_weight: int = 0
    notes: tuple[str, ...] = ()
    sample_size: None = None

    remarks: ClassVar[Any] = Reduct.remarks

    def named(self, attributes: Subset) -> tuple[str, ...]:
        """Return the names of some attributes.

        Parameters
        ----------
        attributes : tuple of int
            Indices in the input, such as a reduct or the core.

        Returns
        -------
        tuple of str

        Examples
        --------
        >>> from gran_gpu import all_reducts
        >>> result = all_reducts([[0, 0, 0], [1, 0, 0], [0, 1, 1]], [0, 1, 1])
        >>> result.named(result.reducts[0])
        ('x0', 'x1')
        """
        return tuple(self.names[index] for index in attributes)

    def plot(self) -> Figure:
        """Plot how often each attribute occurs, and the sizes of the reducts.

        Returns
        -------
        matplotlib.figure.Figure
        """
        return plot_reducts(self)

    def _repr_html_(self) -> str:
        return render_html(build_reducts_report(self))

    def __repr__(self) -> str:
        def format_subset(subset: Subset) -> str:
            return format_list(self.named(subset), _MAX_NAMES_SHOWN, _MAX_LINE_LENGTH) if subset else "(none)"

        lines = [f"Reducts: {'all' if self.complete else 'at least'} {len(self.reducts):,} ({self.criterion})"]
        lines += [f"  {format_subset(reduct)}" for reduct in self.reducts[:_MAX_REDUCTS_SHOWN]]
        if len(self.reducts) > _MAX_REDUCTS_SHOWN:
            lines.append(f"  and {len(self.reducts) - _MAX_REDUCTS_SHOWN:,} more")
        classes = {"Core": self.core, "In some": self.relatively_necessary, "In none": self.unnecessary}
        lines += [f"{label}: {format_subset(subset)}" for label, subset in classes.items() if subset is not None]
        if not self.complete:
            lines.append(f"Stopped: {self.stop_reason}.")
        return "\n".join([*lines, *map(escape_control_characters, self.remarks)])
