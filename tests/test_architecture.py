import ast
from functools import cache

import pytest

LAYERS = [
    ["limits", "errors", "equations"],
    ["files", "algebra"],
    ["distributions"],
    ["model"],
    ["tree", "exact", "numeric"],
    ["posterior"],
    ["derived"],
    ["decisions"],
    ["language", "working", "writing", "reference", "equality"],
    ["plots", "reporting"],
    ["derivation"],
    ["pickling"],
    ["objects", "answer"],
    ["letters"],
    ["api"],
    ["cli", "testing", "notebook", "__init__"],
    ["__main__"],
]
HEIGHT = {name: j for j, layer in enumerate(LAYERS) for name in layer}


def walk(root):
    """Yield each file, its part of the package, and another part that it imports other than for type checking."""
    for path in (root / "bayessym").rglob("*.py"):
        own = path.relative_to(root / "bayessym").parts[0].removesuffix(".py")
        tree = ast.parse(path.read_text("utf-8"))
        for_types = {
            id(node)
            for test in ast.walk(tree)
            if isinstance(test, ast.If) and getattr(test.test, "id", None) == "TYPE_CHECKING"
            for node in test.body
        }
        for node in ast.walk(tree):
            if isinstance(node, ast.Import | ast.ImportFrom) and id(node) not in for_types:
                assert not getattr(node, "level", 0), f"{path.name} has a relative import"
                start = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                for top, *rest in ((start + alias.name).split(".") for alias in node.names):
                    if top == "bayessym" and rest and rest[0] not in (own, "__version__"):
                        yield path.name, own, rest[0]


@cache
def imports(root):
    return list(walk(root))


def test_imports_go_one_way(root):
    assert [f"{file} imports {other}" for file, own, other in imports(root) if HEIGHT[other] >= HEIGHT[own]] == []


@pytest.mark.parametrize("part", ["tree", "writing"])
def test_the_tree_and_its_writer_solve_nothing(root, part):
    used = [(file, other) for file, own, other in imports(root) if own == part]
    assert used
    assert [(file, other) for file, other in used if other in ("exact", "numeric", "working", "posterior")] == []
