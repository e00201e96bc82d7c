"""Writes a fixture into a file of tests, and has one test use it."""

import ast
import re
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

from benchgrid.fix.case import Case
from benchgrid.fix.edits import Edit, Source
from benchgrid.fix.proposal import Files, NoFixError
from benchgrid.probe.protocol.ids import TestId, file_of


class Fixture(NamedTuple):
    name: str
    purpose: str
    imports: Sequence[str]
    before: str
    after: str = ""
    """What it runs once the test is over."""

    def code(self, indent: str) -> str:
        imports = "".join(f"import {module}\n" for module in dict.fromkeys(self.imports))
        body = f'"""{self.purpose}"""\n'
        body += f"{imports}\n" if imports else ""
        body += f"{self.before}\n" if self.before else ""
        body += f"yield\n{self.after}\n" if self.after else ""
        return f"@pytest.fixture\ndef {self.name}():\n{textwrap.indent(body.replace('    ', indent), indent)}"


def files_with_fixture(case: Case, files: Files, test: TestId, fixture: Fixture) -> Files:
    return {**files, file_of(test): with_fixture(case.copy.source(file_of(test), files), test, fixture)}


def with_fixture(source: Source, test: TestId, fixture: Fixture) -> bytes:
    """Returns a file in which a test uses a fixture. That is defined above it, unless the file has it already."""
    outermost, *_ = path = definition_of(source, test)
    function = path[-1]
    indent = (
        source.indent_of(function.body[0].lineno).removeprefix(source.indent_of(function.lineno)) or "    "
    )
    imported = _imported_before(source, outermost.lineno)
    fixture = fixture._replace(imports=[module for module in fixture.imports if module not in imported])
    text = re.sub(r"\r\n?", "\n", source.text)
    while fixture.code(indent) not in text and re.search(rf"\b{fixture.name}\b", text):
        fixture = fixture._replace(name=f"{fixture.name}_too")

    edits: list[Edit] = []
    if "pytest" not in imported:
        edits.append(_importing_pytest(source, _first_line(source, outermost)))
    if fixture.code(indent) not in text:
        edits.append(source.before_line(_first_line(source, outermost), f"{fixture.code(indent)}\n\n"))
    mark = f'@pytest.mark.usefixtures("{fixture.name}")'
    if not any(f"@{source.text_of(decorator)}" == mark for decorator in function.decorator_list):
        first = min(node.lineno for node in (function, *function.decorator_list))
        edits.append(source.before_line(first, f"{source.indent_of(function.lineno)}{mark}\n"))
    return source.edited(edits)


def definition_of(
    source: Source, test: TestId
) -> list[ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef]:
    """Returns a test's classes and its function, or for a test that is inherited, only its classes."""
    body, path = source.tree.body, []
    for name in test.partition("[")[0].split("::")[1:]:
        definitions = [
            node for node in body if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
        ]
        found = [node for node in definitions if node.name == name]
        if not found:
            break
        path.append(found[-1])
        body = found[-1].body
    if not path:
        raise NoFixError(f"{source.name} has no definition of {test} that could be given a fixture.")
    return path


def _first_line(source: Source, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> int:
    """Returns the line at which a definition starts, with its decorators and the comments right above it."""
    line = min(each.lineno for each in (node, *node.decorator_list))
    # The first two lines may name the interpreter and the encoding.
    while line > 3 and source.text.startswith("#", source.start_of(line - 1)):
        line -= 1
    return line


def _imported_before(source: Source, line: int) -> set[str]:
    """Returns the modules that a file imports under their own names, above a line."""
    modules = set()
    for node in source.tree.body:
        if isinstance(node, ast.Import) and node.lineno < line:
            modules |= {alias.name for alias in node.names if not alias.asname}
    return modules


def _importing_pytest(source: Source, before: int) -> Edit:
    imports = [
        node
        for node in source.tree.body
        if isinstance(node, ast.Import | ast.ImportFrom) and node.lineno < before
    ]
    if not imports:
        return source.before_line(before, "import pytest\n\n\n")
    plain = [node for node in imports if isinstance(node, ast.Import)]
    return source.before_line(((plain or imports)[-1].end_lineno or 0) + 1, "import pytest\n")
