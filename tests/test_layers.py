"""All imports point down the layers of docs/internals/architecture.md."""

import ast
import re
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
LAYERS = re.findall(
    r"^\| `(\w+)(?:/|\.py)` \|", (ROOT / "docs/internals/architecture.md").read_text(), re.M
)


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


def depth(name):
    """Single modules that are no layer lie under them all."""
    top = name.split(".")[1]
    assert top in LAYERS or not (ROOT / "stablerep" / top).is_dir(), f"{top} is in no layer"
    return LAYERS.index(top) if top in LAYERS else len(LAYERS)


def test_imports_point_down():
    assert [(a, b) for a in MODULES for b in imports(a) if depth(b) < depth(a)] == []


def test_imports_have_no_cycle():
    order = list(TopologicalSorter({name: imports(name) for name in MODULES}).static_order())
    assert order.index("stablerep.projection.svd") < order.index("stablerep.api")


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
