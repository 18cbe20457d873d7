"""Imports run one way, down the table under "Code" in docs/method.md."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parent.parent
PACKAGE = ROOT / "derain_core"


def rows():
    table = (ROOT / "docs/method.md").read_text(encoding="utf-8").partition("\n## Code\n")[2]
    cells = re.findall(r"^\| (`.*?) \|", table, re.MULTILINE)
    return {name: row for row, cell in enumerate(cells) for name in re.findall(r"`(\w+)/?`", cell)}


def imports():
    """(part of the package, dotted name) for every import, the late ones and those for types included."""
    for file in set(PACKAGE.rglob("*.py")) - set(PACKAGE.glob("__*.py")):
        part = file.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                yield from ((part, prefix + alias.name) for alias in node.names)


def test_a_part_imports_only_from_the_rows_below_it():
    row = rows()
    pairs = {(part, name.split(".")[1]) for part, name in imports() if name.startswith("derain_core.")}
    assert [(part, used) for part, used in pairs if part != used and row[part] >= row[used]] == []


def test_only_the_ui_imports_gradio():
    assert {part for part, name in imports() if name.split(".")[0] == "gradio"} == {"ui"}
