"""The typer application and its entry point."""

from __future__ import annotations

import inspect
import io
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Annotated, Any, override

import typer
from typer.core import TyperCommand

from gran_gpu import __version__
from gran_gpu.cli.commands import closure, cluster, doctor, measure, predict, reduce, rules
from gran_gpu.cli.errors import handle_errors
from gran_gpu.cli.options import with_option_groups


class _SectionedCommand(TyperCommand):
    """Plain help under section headings. The panels of typer need rich, which is slow to import."""

    @override
    def format_options(self, ctx: Any, formatter: Any) -> None:  # typer keeps its click types private
        sections = defaultdict(list)
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                heading = getattr(parameter, "rich_help_panel", None) or f"{parameter.param_type_name.title()}s"
                sections[heading].append(record)
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records)


app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _register_command(command: Callable[..., None]) -> None:
    flat_command = with_option_groups(command)
    app.command(cls=_SectionedCommand)(handle_errors(inspect.signature(flat_command).parameters)(flat_command))


for _command in (
    reduce.reduce,
    measure.measure,
    rules.rules,
    predict.predict,
    cluster.cluster,
    closure.closure,
    doctor.doctor,
):
    _register_command(_command)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"gran {__version__}")
        raise typer.Exit


@app.callback(epilog="Try: gran reduce sample:wine")
def _parse_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Select the relevant columns of a table, measure their uncertainty, induce rules, and cluster its rows."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command with ``arguments``, by default those of the process, and exit."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # the terminal's encoding may lack a name's characters
    app(arguments, prog_name="gran")
