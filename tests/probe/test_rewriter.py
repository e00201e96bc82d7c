"""Code that is rewritten for a trace does what it did before."""

import ast
import sys
import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchgrid.probe.tracing.calls import Hooks
from benchgrid.probe.tracing.rewriter import HOOK_NAMES, rewrite


def run(source, *, rewritten):
    """Returns what a program has put in `seen`, and the type of any exception."""
    module, seen = ast.parse(textwrap.dedent(source)), []
    hooks = Hooks(lambda _: False)
    names = {name: getattr(hooks, method) for method, name in HOOK_NAMES.items()} if rewritten else {}
    if rewritten:
        rewrite(module)
    try:
        code = compile(module, "<program>", "exec", dont_inherit=True)
        exec(code, {**names, "seen": seen, "note": lambda value: seen.append(value) or value, "sys": sys})
    except Exception as error:
        seen.append(type(error))
    return repr(seen)


EXPRESSIONS = st.recursive(
    st.sampled_from(["x", "note(2)", "note(0.5)", "note(0)", "items[note(1)]", "items[0:1]"]),
    lambda inner: st.one_of(
        st.tuples(inner, st.sampled_from(["+", "-", "*", "/", "//", "%", "<", "==", "and", "in"]), inner).map(
            lambda parts: f"({' '.join(parts)})"
        ),
        st.tuples(inner, inner, inner).map(lambda parts: "({} if {} else {})".format(*parts)),
        st.tuples(inner, inner, inner).map(lambda parts: "({} < {} <= {})".format(*parts)),
        inner.map("note({})".format),
        inner.map("[{} for x in items][0]".format),
    ),
    max_leaves=8,
)


@given(
    st.sampled_from(["x", "items[0]", "items[note(0)]", "items[:1]"]),
    st.sampled_from(["", "+", "*", "/"]),
    EXPRESSIONS,
)
def test_values_order_of_evaluation_and_errors_are_kept(target, operator, expression):
    source = f"x, items = 3, [1, 2]\n{target} {operator}= {expression}\nnote((x, items))"
    assert run(source, rewritten=True) == run(source, rewritten=False)


PROGRAMS = {
    "super, private names and locals": """
        class Base:
            def value(self): return 1
        class Child(Base):
            __scale = 2
            def value(self):
                self.__scale *= 3
                return super().value() * self.__scale, sorted(locals())
        note(Child().value())
    """,
    "annotations as text": """
        from __future__ import annotations
        def f(a: list[1 + 1]) -> max(1, 2): b: 1 + 1 = 2 + 1; return b
        x: 2 * 3 = f(0)
        note((x, f.__annotations__))
    """,
    "patterns": """
        match 1 + 2j:
            case 1 + 2j if note(1) < 2: note("complex")
    """,
    "generators and assignments in conditions": """
        def count():
            total = 0
            while (total := total + (yield total)) < 5: pass
        counter = count()
        note([next(counter), counter.send(2), counter.send(2)])
    """,
    "the lines of a chain of calls": """
        class Chain:
            def step(self): note(sys._getframe(1).f_lineno); return self
        (Chain()
            .step()
            .step(
            ))
    """,
}


@pytest.mark.parametrize("source", PROGRAMS.values(), ids=PROGRAMS)
def test_a_program_is_not_changed(source):
    assert "Error" not in run(source, rewritten=False)
    assert run(source, rewritten=True) == run(source, rewritten=False)


def test_what_numba_would_compile_is_left_alone_and_assertions_are_listed():
    module = ast.parse(
        "@numba.njit(cache=True)\ndef a(x): return x + 1\ndef b(x): return x + 1\nfast = njit(b)\n"
        "def c(x):\n    assert (x +\n        1)\n    self.assertEqual(x, 1)"
    )
    assert rewrite(module) == {6, 7, 8}
    functions = [node for node in module.body if isinstance(node, ast.FunctionDef)]
    assert ["benchgrid" in ast.unparse(node) for node in functions] == [False, False, True]
