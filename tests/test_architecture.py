import ast

LAYERS = [
    ["limits", "errors", "equations"],
    ["files", "algebra"],
    ["distributions"],
    ["model"],
    ["exact", "numeric"],
    ["posterior"],
    ["language", "writing", "reference", "equality"],
    ["objects", "answer"],
    ["api"],
    ["cli", "testing", "__init__"],
    ["__main__"],
]
HEIGHT = {name: j for j, layer in enumerate(LAYERS) for name in layer}


def test_imports_go_one_way(root):
    backward = []
    for path in (root / "bayessym").rglob("*.py"):
        own = path.relative_to(root / "bayessym").parts[0].removesuffix(".py")
        tree = ast.parse(path.read_text("utf-8"))
        for_types = {
            id(node)
            for test in ast.walk(tree)
            if isinstance(test, ast.If) and "TYPE_CHECKING" in ast.dump(test.test)
            for node in test.body
        }
        for node in ast.walk(tree):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("bayessym.") and id(node) not in for_types:
                other = node.module.split(".")[1]
                backward += (
                    [f"{path.name} imports {node.module}"] if other != own and HEIGHT[other] >= HEIGHT[own] else []
                )
    assert backward == []
