"""Shell scripts are followed as bash runs them, and no text makes that fail."""

import subprocess

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from benchgrid.adopt.init.ci.model import UNKNOWN
from benchgrid.adopt.init.ci.shell import Shell, StepBudget
from benchgrid.adopt.init.repository import Repository

SHOW = "show() { printf '%s|' show \"$@\" >&3; echo >&3; }; exec 3>&1 >/dev/null; set -f\n"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("empty")


def followed(folder, script):
    """Returns a line for each call of `show` that `init` finds."""
    seen = []
    Shell(Repository(folder), lambda shell, words: seen.append(words), StepBudget()).run(script)
    return ["|".join([*words, ""]) for words in seen if words[0] == "show"]


def run_by_bash(folder, script):
    command = ["bash", "-c", f"{SHOW}{script}\ntrue"]
    return subprocess.check_output(command, cwd=folder, stdin=subprocess.DEVNULL, text=True).splitlines()


@pytest.mark.parametrize(
    "script",
    [
        """A="x  y"; show $A "$A" '$A' "${B:-z w}" a\\ b "" $B""",
        'A=(one two); A+=(three); show "${A[@]}" \\\n  last # comment',
        "A=b; if [ $A = a ]; then show 1; elif [[ $A == b* && -z $B ]]; then show 2; else show 3; fi",
        "for x in a b; do case $x in a|c) show first;; *) show $x;; esac; done",
        "f() { show $2 $1; }; f a b; [ a = b ] && show no || show yes",
        "A=1; (A=2; show $A); show $A; cat >/dev/null <<END\nshow no\nEND\nshow after",
        "A=a B=b\nC=$A/$B/c\nshow $C $A-$B.txt",
        "true | cat | cat -u\nA=1 show next > /dev/null line",
        "cat <<END; show same line\nshow no\nEND\nshow after",
        "A=$(cat <<END\nit's text\nEND\n)\nshow after",
        "A='one'\\\n'word'\nshow $A con\\\ntinued\n\\\nshow after",
        "false && show no | show neither; ! false | true || show negated",
        'A=1; unset A; export B="x y" "C=$A"; show "$A" $B "$C"',
        "A=1 \\\n  # comment\nshow after",
        "show é {\U000e0100 after",
    ],
)
def test_the_shell_is_followed_as_bash_runs_it(folder, script):
    assert followed(folder, script) == run_by_bash(folder, script)


PARTS = [
    "a",
    "-x",
    "1",
    "/",
    ".",
    "=",
    "b.txt",
    ".[a,b]",
    "a==1",
    "é",
    "\\ ",
    "\\$",
    "''",
    "'$A b'",
    '"a  b"',
]
PARTS += ["$A", "$B", "${A}", '"$A"', '"$A $B"', '"${B}/\\""', "${C:-d}", '"${C:-$A}"']
words = st.lists(st.sampled_from(PARTS), min_size=1, max_size=4).map("".join)
conditions = st.one_of(
    st.sampled_from(["true", "false", "! true", '[ -z "$A" ]', '[[ -n "$B" && $A != a* ]]', 'test "$A" = a']),
    st.builds('[ "$A" = {} -o -n "$B" ]'.format, st.sampled_from(["a", '"$B"', "''"])),
)
commands = st.one_of(
    st.builds("show {} {}".format, words, words),
    st.builds("show {} \\\n  {} 2>/dev/null {}".format, words, words, words),
    st.builds("{}{}={}".format, st.sampled_from(["", "export ", "D=1 "]), st.sampled_from("AB"), words),
    st.builds("{} && show {} || show {}".format, conditions, words, words),
    st.builds("true | cat | show {}".format, words),
    st.just("{ cat <<'END' | cat\nshow it's text\nEND\n}"),
)


def compound(inner):
    blocks = st.builds(
        str.join, st.sampled_from(["\n", "; ", " # c\n\n"]), st.lists(inner, min_size=1, max_size=3)
    )
    return st.one_of(
        blocks,
        st.builds("if {}; then {}\nelif {}\nthen {}; else {}; fi".format, *[conditions, blocks] * 2, blocks),
        st.builds("for A in {} {}; do\n{}\ndone".format, words, words, blocks),
        st.builds('case "$A" in\n a*|1) {};;\n *) {}\n;; esac'.format, blocks, blocks),
        st.builds("( {} )".format, blocks),
        st.builds("f() {{\n{}\n}}; f".format, blocks),
    )


@settings(max_examples=100)
@given(st.recursive(commands, compound, max_leaves=8))
def test_any_script_of_known_values_is_followed_as_bash_runs_it(folder, script):
    script = f"A=a\n{script}\nshow $A $B"
    expected = run_by_bash(folder, script)
    assume(all(len(line) < 500 for line in expected))  # `init` cuts off a command of very many words.
    assert followed(folder, script) == expected


@pytest.mark.parametrize(
    "before",
    [
        f"if [[ {UNKNOWN} == push && (  == tag || {UNKNOWN} == v* ) ]]; then echo; fi",
        f"[ -n {UNKNOWN} ] || exit 1; for name in {UNKNOWN}; do {UNKNOWN}; done",
        'echo $(if ,--report-log "a.log",) "${PORT:-1 }"',
        "if true; then",
        "for x in a; do",
        "fi; done; esac; }; )",
        "cat <<END; echo\ntext\nEND",
        '$env:A = "b"\nif (Test-Path x) { Remove-Item x }',
    ],
)
def test_a_command_after_a_line_with_an_error_is_found(folder, before):
    assert followed(folder, f"show first\n{before}\nshow last one") == ["show|first|", "show|last|one|"]


PIECES = "if then elif else fi for in do done case esac while f() { } ( ) (( )) [ ] [[ ]] && || | ! ; ;; & > <<E <<-"
PIECES += " E ' \" ` \\ $ $( $(( ${ ${A:- $A A= A=( == =~ # export show cd source \0 \ud800 \U000e0100"


@settings(max_examples=200)
@given(st.lists(st.sampled_from([*PIECES.split(), " ", " ", "\n"]), max_size=30).map("".join))
def test_any_text_is_read_without_an_error(folder, text):
    assert followed(folder, f"show first;\n{text}")[0] == "show|first|"


@pytest.mark.parametrize(
    "piece", ["(", "{ ", "if a; then ", "a && ", "a | ", "$(", '"${a:-', "[[ ! ", "f() "]
)
def test_nesting_of_any_depth_is_read_without_an_error(folder, piece):
    closer = {"(": " )", "{ ": "; }", "if a; then ": "; fi", "$(": ")", '"${a:-': '}"'}.get(piece, "")
    assert followed(folder, f"show first\n{piece * 1100}a{closer * 1100}") == ["show|first|"]
