"""Each folder of the package imports only from those below it."""

import ast
import re
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parents[1]
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_text()
    )
    for path in (ROOT / "stablerep").rglob("*.py")
    if path.parent.name != "stablerep" or not path.stem.startswith("__")
}
# From the top down. Names on one line do not import from each other.
LAYERS = [
    "cli",
    "paper studies",
    "integrations",
    "api",
    "benchmark",
    "pipeline",
    "guard",
    "methods",
    "stability",
    "readers",
    "problems",
    "files",
    "linalg usercode settings",
    "limits",
    "exceptions",
]
DEPTHS = {name: depth for depth, line in enumerate(LAYERS) for name in line.split()}


def imports(name):
    found = set()
    for node in ast.walk(MODULES[name]):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{name} has a relative import"
            for alias in node.names:
                whole = f"{node.module}.{alias.name}"
                found.add(whole if whole in MODULES else node.module)
    return found & set(MODULES)


def layer(name):
    return name.split(".")[1]


def test_the_layers_are_the_top_of_the_package():
    assert set(map(layer, MODULES)) == set(DEPTHS)


def test_imports_point_down():
    crossing = {(a, b) for a in MODULES for b in imports(a) if layer(a) != layer(b)}
    assert {(a, b) for a, b in crossing if DEPTHS[layer(b)] <= DEPTHS[layer(a)]} == set()


def test_imports_have_no_cycle():
    graph = {a: imports(a) for a in MODULES}
    order = list(TopologicalSorter(graph).static_order())
    assert order.index("stablerep.stability.projection.svd") < order.index("stablerep.api")


def test_no_two_classes_share_a_name():
    """Each library's callback is called GuardCallback, in a module named after that library."""
    classes = (node for tree in MODULES.values() for node in ast.walk(tree))
    counts = Counter(node.name for node in classes if isinstance(node, ast.ClassDef))
    assert {name for name, count in counts.items() if count > 1} == {"GuardCallback"}


def test_no_test_imports_another():
    """What tests share is in tests/support."""
    found = [
        path.relative_to(ROOT)
        for path in (ROOT / "tests").rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Import | ast.ImportFrom)
        and re.search(r"\btest_", ast.unparse(node))
    ]
    assert found == []
