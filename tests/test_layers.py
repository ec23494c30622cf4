"""Imports point down the layers, and form no cycle. Only those under ``if TYPE_CHECKING`` are exempt."""

import ast
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import gran_gpu

LAYERS = [
    *("version", "messages", "errors", "utils", "settings", "progress", "engine", "data", "preprocessing", "reports"),
    *("plots", "relations", "measures", "closure", "criteria", "reduction", "prediction", "estimators", "__init__"),
    *("cli", "__main__"),
]
ROOT = Path(gran_gpu.__file__).parent
PATHS = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in ROOT.rglob("*.py")
}


def iterate_runtime_nodes(node):
    yield node
    is_annotation_block = isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"
    for child in node.orelse if is_annotation_block else ast.iter_child_nodes(node):
        yield from iterate_runtime_nodes(child)


def find_imports(source, package):
    """Return the package's modules that ``source`` imports at run time, in any form and at any depth."""
    names = set()
    for node in iterate_runtime_nodes(ast.parse(source)):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            names |= {name if (name := f"{base}.{alias.name}") in PATHS else base for alias in node.names}
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("import_module", "__import__")):
            names.add(ast.literal_eval(node.args[0]))  # a computed name raises, because it could hide any import
    return names & PATHS.keys()


@pytest.fixture(scope="module")
def imports():
    return {
        module: find_imports(path.read_text("utf-8"), module if path.stem == "__init__" else module.rpartition(".")[0])
        for module, path in PATHS.items()
    }


def get_layer_index(module):
    return LAYERS.index((*module.split("."), "__init__")[1])


@pytest.mark.parametrize(
    "source",
    [
        "import gran_gpu.cli",
        "from gran_gpu import cli",
        "from .. import cli",
        "from ..cli import main",
        "def load():\n    import gran_gpu.cli as command",
        "importlib.import_module('gran_gpu.cli')",
        "if TYPE_CHECKING:\n    import gran_gpu.data\nelse:\n    import gran_gpu.cli",
    ],
)
def test_every_form_of_import_is_found(source):
    assert find_imports(source, "gran_gpu.engine") == {"gran_gpu.cli"}


def test_imports_point_down(imports):
    edges = [(module, target) for module, targets in imports.items() for target in targets]
    assert [edge for edge in edges if get_layer_index(edge[1]) > get_layer_index(edge[0])] == []


def test_imports_form_no_cycle(imports):
    assert len(list(TopologicalSorter(imports).static_order())) == len(PATHS)


def test_only_optional_dependencies_are_imported_inside_functions():
    local_imports = {
        (module, ast.unparse(node))
        for module, path in PATHS.items()
        for function in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(function, ast.FunctionDef)
        for node in ast.walk(function)
        if isinstance(node, ast.Import | ast.ImportFrom)
    }
    assert {entry for entry in local_imports if not entry[1].split()[1].startswith(("cupy", "distributed"))} == set()
