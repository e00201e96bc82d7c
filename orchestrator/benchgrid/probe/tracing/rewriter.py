"""Rewrites Python code, so that its calls, operators and branches go through `calls.Hooks`.

NumPy's operators cannot be patched, so this is the only way to see them, and to give them other results.
"""

from __future__ import annotations

import ast
import re
from typing import Any

HOOK_NAMES = {method: f"__benchgrid_{method}__" for method in ("callee", "operate", "branch")}
"""The built-in name under which rewritten code finds each hook. A class does not mangle a name of this form."""

_ARITHMETIC = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.MatMult: "matmul",
}
_COMPARISONS = {ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne"}
_COMPILERS = re.compile(r"n?jit|jitclass|(gu)?vectorize|cfunc|stencil|register_jitable|overload\w*")
"""Names under which Numba and its like take a function. They read its bytecode, and could not compile the hooks."""


def rewrite(module: ast.Module, *, ignores_assertions: bool = False) -> set[int]:
    """Rewrites a module in place, and returns the numbers of the lines of its assertions.

    With `ignores_assertions` they are made, and the code goes on if they fail, as one about a dtype may.
    """
    checks: set[int] = set()
    compiled: set[str] = set()
    for node in ast.walk(module):
        is_checking_call = isinstance(node, ast.Call) and _last_name(node).lower().startswith("assert")
        if isinstance(node, ast.Assert) or is_checking_call:
            checks.update(range(node.lineno, node.end_lineno + 1))  # type: ignore[attr-defined]
        elif isinstance(node, ast.Call) and _COMPILERS.fullmatch(_last_name(node)):
            compiled.update(each.id for each in node.args if isinstance(each, ast.Name))
    if ignores_assertions:
        _AssertionsIgnored().visit(module)
    ast.fix_missing_locations(_Rewriter(compiled).visit(module))
    return checks


class _AssertionsIgnored(ast.NodeTransformer):
    def visit_Assert(self, node: ast.stmt) -> ast.AST:
        handler = ast.ExceptHandler(ast.Name("AssertionError", ast.Load()), None, [ast.Pass()])
        return ast.copy_location(ast.Try([node], [handler], [], []), node)

    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        return self.visit_Assert(node) if _last_name(node.value).lower().startswith("assert") else node


class _Rewriter(ast.NodeTransformer):
    def __init__(self, compiled: set[str]) -> None:
        self._compiled = compiled

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        # The call itself stays in its frame, where `super()` and `locals()` need it.
        method, node.func = node.func, _hook("callee", node.func, node.func)
        if isinstance(method, ast.Attribute) and method.end_lineno and method.end_lineno > node.lineno:
            # In a chain over several lines, Python gives each call the line of its method's name.
            node.lineno, node.col_offset = method.end_lineno, 0
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        name = _ARITHMETIC.get(type(node.op))
        if not name:
            return node
        return _hook("operate", node, ast.Constant(name), node.left, node.right)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        name = _COMPARISONS.get(type(node.ops[0]))
        if not name or len(node.ops) > 1:
            return node
        return _hook("operate", node, ast.Constant(name), node.left, node.comparators[0])

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        self.generic_visit(node)
        name = _ARITHMETIC.get(type(node.op))
        if not name or not _can_be_read_again(node.target):
            return node
        # Of its nodes, only the outermost tells a store from a load.
        before = type(node.target)(**{**dict(ast.iter_fields(node.target)), "ctx": ast.Load()})
        value = _hook("operate", node, ast.Constant(f"i{name}"), before, node.value)
        return ast.copy_location(ast.Assign([node.target], value), node)

    def visit_If(self, node: ast.If | ast.While | ast.IfExp) -> ast.AST:
        self.generic_visit(node)
        if not isinstance(node.test, ast.Constant):
            node.test = _hook("branch", node.test, node.test)
        return node

    visit_While = visit_IfExp = visit_If  # noqa: N815

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        """Leaves an assertion's own comparison as it is, and its message, which only one of the cells makes."""
        if isinstance(node.test, ast.Compare):
            self.generic_visit(node.test)
        else:
            node.test = self.visit(node.test)
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> ast.AST:
        is_compiled = any(_COMPILERS.fullmatch(_last_name(each)) for each in node.decorator_list)
        if not (is_compiled or node.name in self._compiled):
            # Its annotations stay as they are, since they may be kept as text.
            node.body = list(map(self.visit, node.body))
        return node

    visit_AsyncFunctionDef = visit_ClassDef = visit_FunctionDef  # noqa: N815

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        node.value = node.value and self.visit(node.value)
        return node

    def visit_MatchValue(self, node: Any) -> Any:
        """Leaves a pattern such as `1 + 2j`, which must be a literal."""
        return node


def _hook(name: str, where: ast.AST, *args: ast.expr) -> ast.expr:
    """Returns a call of a hook, at the position of another node."""
    return ast.copy_location(ast.Call(ast.Name(HOOK_NAMES[name], ast.Load()), list(args), []), where)


def _last_name(node: ast.expr) -> str:
    """Returns `c` for each of `c`, `a.b.c` and `a.b.c(x)`."""
    if isinstance(node, ast.Call):
        node = node.func
    return str(getattr(node, "attr", getattr(node, "id", "")))


def _can_be_read_again(target: ast.expr) -> bool:
    """Checks whether an assignment's target calls nothing, so that evaluating it twice does no harm."""
    with_effects = (ast.Call, ast.NamedExpr, ast.Await, ast.Yield)
    return not any(isinstance(node, with_effects) for node in ast.walk(target))
