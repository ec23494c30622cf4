"""Write the API reference from the docstrings: ``python docs/generate_reference.py``."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable
from pathlib import Path

import docstring_parser

import gran_gpu as gg

REFERENCE_PATH = Path(__file__).with_name("reference.md")
_HEADER = """# API reference

Generated from the docstrings by `docs/generate_reference.py`. `help()` also shows each name's notes and examples.
[The API overview](api.md) groups these names by task."""


def convert_markup(text: str | None) -> str:
    """Convert reStructuredText literals and roles to Markdown, on one line."""
    return " ".join(re.sub(r":\w+:`~?", "`", text or "").replace("``", "`").split())


def format_signature(name: str, function: Callable[..., object]) -> str:
    """Return the call signature without annotations, which the parameter list gives in words."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self" and not parameter.name.startswith("_")
    ]
    return f"`{name}{inspect.Signature(parameters)}`"


def format_entry(name: str, value: Callable[..., object], heading: str) -> list[str]:
    """Return the paragraphs for one function, class or method."""
    docstring = docstring_parser.parse(inspect.getdoc(value) or "", docstring_parser.Style.NUMPYDOC)
    paragraphs = [f"{heading} {name}"]
    parameters = [item for item in docstring.params if item.args[0] == "param"]
    if parameters or not inspect.isclass(value):
        paragraphs.append(format_signature(name, value))
    paragraphs.append(convert_markup(docstring.short_description))
    attributes = [item for item in docstring.params if item.args[0] == "attribute"]
    for title, items in (("Parameter", parameters), ("Attribute", attributes)):
        if items:
            rows = [[f"`{item.arg_name}`", item.type_name, item.description] for item in items]
            lines = [" | ".join(convert_markup(cell).replace("|", r"\|") for cell in row) for row in rows]
            paragraphs.append(
                "\n".join([f"| {title} | Type | Meaning |", "|---|---|---|", *map("| {} |".format, lines)])
            )
    for item in docstring.many_returns:
        label = " ".join(filter(None, [item.return_name and f"`{item.return_name}`:", item.type_name]))
        paragraphs.append(convert_markup(f"Returns {label}. {item.description or ''}"))
    return paragraphs


def generate_reference() -> str:
    """Return the Markdown for every public name, and for the methods that the package defines on public classes."""
    public = {name: getattr(gg, name) for name in gg.__all__ if name != "criteria"}
    public |= {f"criteria.{name}": getattr(gg.criteria, name) for name in gg.criteria.__all__ if name[0].isupper()}
    paragraphs = [_HEADER]
    for name in sorted(public, key=str.casefold):
        paragraphs += format_entry(name, public[name], "##")
        if inspect.isclass(public[name]) and not name.startswith("criteria."):
            for method_name, method in inspect.getmembers(public[name], callable):
                if not method_name.startswith("_") and getattr(method, "__module__", "").startswith("gran_gpu"):
                    paragraphs += format_entry(f"{name}.{method_name}", method, "###")
    return "\n\n".join(paragraphs) + "\n"


if __name__ == "__main__":
    REFERENCE_PATH.write_text(generate_reference(), "utf-8")
