"""Any statement of a `command` can fail it. Each script here is run by the real bash."""

import itertools
import random
import subprocess
import sys

import pytest

from benchgrid.errors import UsageError
from benchgrid.run.programs import shell_command

PRELUDE = 'say() { echo "$1"; return "${2:-0}"; }\n'
BASH = ["bash", "--noprofile", "--norc", "-e", "-o", "pipefail", "-c"]


def run(words):
    done = subprocess.run(words, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    return done.returncode, done.stdout.split(), done.stderr


@pytest.mark.parametrize(
    ("script", "status", "output"),
    [
        ("say a 3 && say b", 3, "a"),
        ("say a && say b 4 && say c", 4, "a b"),
        ("say é 3 >&1 && # why\n say b > /dev/null # not", 3, "é"),
        ("! say a", 1, "a"),
        ("! echo a | grep -q a", 1, ""),
        ("! { say a; }", 1, "a"),
        ("true && ! say a", 1, "a"),
        ("say a 2 || say b 3 && say c", 3, "a b"),
        ("[ -d / ] && say a 3 && say b", 3, "a"),
        ("say a 3 | grep -q a && say b", 3, ""),
        ("f() { say a 3 && say b; say c; }; f", 3, "a"),
        ("time { say a 3 && say b; say c; }", 3, "a"),
        ("for x in 1 2; do case $x in 2) say $x 3 && :;; esac; done", 3, "2"),
        ("say a 3 <<E &&\nx && y\nE\nsay b", 3, "a"),
        ("cat <<A; cat <<-'B' && say c 3 && :\na\nA\n\tb\n\tB", 3, "a b c"),
        ("echo a | cat | cat\nsay b 3 2>&1 && say c", 3, "a b"),
        # These keep their meaning.
        ("[ -f /none ] && say a; [[ a = b ]] && say b; test '' && say c; ((0)) && say d", 0, "end"),
        ("command -v none >/dev/null && say a; which none && say b; type none 2>&- && say c", 0, "end"),
        ("! command -v bash >/dev/null && say a; echo a | grep -Fq b && say b", 0, "end"),
        ("say a && [ -f /none ] && say b; { [ a = b ] || [ a = c ]; } && say c", 0, "a end"),
        ("say a 1 && say b || say c", 0, "a c end"),
        ("if say a 1 && say b; then :; elif ! true; then :; fi; while false && :; do :; done", 0, "a end"),
        ("f() { say a 1 && say b; say c; }; f || say d", 0, "a c end"),
        ("set +e; say a 3 && say b; echo $?", 0, "a 3 end"),
        ("false && say a &\nwait", 0, "end"),
        ("echo 'a&&b' \"! c\" d\\&\\& # false && e\ncat <<E\nf && g\nE", 0, "a&&b ! c d&& f && g end"),
        (": last && echo $_ && \\\n echo $LINENO", 0, "last 3 end"),
    ],
)
def test_a_failing_statement_ends_the_command(script, status, output):
    assert run(shell_command(f"{PRELUDE}{script}\necho end"))[:2] == (status, output.split())


def test_what_cannot_be_parsed_is_refused():
    with pytest.raises(UsageError, match="line 2 of the suite's `command` cannot be parsed"):
        shell_command("true\nfalse && echo 'a")


def test_the_parser_is_imported_only_when_it_is_needed():
    check = "shell_command('a | b'); assert 'tree_sitter' not in sys.modules"
    code = f"import sys; from benchgrid.run.programs import shell_command; {check}"
    assert run([sys.executable, "-c", code]) == (0, [], "")


class Scripts:
    """Writes each script twice: as a user would, and with a check after each statement that spells out the rule."""

    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), itertools.count()

    def block(self, depth):
        statements = [self.statement(depth) for _ in range(self.random.randint(1, 3))]
        return ["".join(texts) for texts in zip(*statements, strict=True)]

    def statement(self, depth):
        exempt, plain, checked, bodies = f"exempt{next(self.numbers)}", "", "", ""
        count = self.random.choice([1, 2, 2, 3, 4])
        for place in range(1, count + 1):
            own, explicit, is_test, body = self.part(depth, may_have_lines=not bodies)
            bodies += body
            bang = self.random.choice(["", "", "", "", "", "! "])
            operator = "" if place == count else self.random.choice([" && ", " && ", "&&", " || "])
            if operator and not bodies:
                operator += self.random.choice(["", "", "\n", " # a && b\n", "\\\n"])
            # bash itself judges the last part, unless that is negated.
            is_exempt = not bang if place == count else is_test
            plain += f"{bang}{own}{operator}"
            checked += f"{{ {exempt}={int(is_exempt)}; {bang}{explicit}; }}{operator}"
        checked += f"; s=$?; if (({exempt})); then (exit $s) && :; else (exit $s); fi"
        end = self.random.choice(["\n", " # it's ! \n", ";\n", "\n\n" if bodies else "; "])
        return plain + end + bodies, checked + end + bodies

    def part(self, depth, may_have_lines):
        """Returns both texts of a command, whether it is a test, and the body of any here-document."""
        number, choose = next(self.numbers), self.random.choice
        say = f"say {number} {choose([0, 0, 0, 0, 2, 3])}"
        kind = self.random.random()
        if kind < 0.3 and depth and may_have_lines:
            form = choose(
                [
                    "{ %s}",
                    "( %s)",
                    "if say c && say d; then %sfi",
                    "if ! say c; then :; else %sfi",
                    "for x in 1 2; do %sdone",
                    "case a in a) %s\n;; esac",
                    f"{{ f{number}() {{ %s}}; f{number}; }}",
                    "{ %s} | cat",
                    'echo "$( %s)"',
                ]
            )
            plain, checked = self.block(depth - 1)
            return form % f"say in; {plain}", form % f"say in; {checked}", False, ""
        if kind < 0.55:
            test = choose(["[ 1 = %d ]", "[[ a && 1 = %d ]]", "test 1 = %d", "((%d))", "grep -q 1 <<< %d"])
            test %= choose([0, 1])
            return test, test, True, ""
        if kind < 0.65 and depth == 2:
            command = f"{{ cat; {say}; }} <<E{number}"
            return command, command, False, f"false && it's\n! true\nE{number}\n"
        command = (
            choose(["%s", "%s", "%s 2>&1", "%s | cat | cat", "A=1 %s", "%s 'a && b' \"! c\"", "x=$(%s)"])
            % say
        )
        return command, command, False, ""


@pytest.mark.parametrize("seeds", [range(100), pytest.param(range(100, 3000), marks=pytest.mark.slow)])
def test_generated_scripts_end_where_the_rule_says(seeds):
    changed = 0
    for seed in seeds:
        plain, checked = (f"{PRELUDE}{text}\necho end $?" for text in Scripts(seed).block(depth=2))
        found = run(shell_command(plain))
        assert (found, found[2]) == (run([*BASH, checked]), ""), f"seed {seed}:\n{plain}"
        changed += found != run([*BASH, plain])
    assert changed > len(seeds) / 5, "too few of the scripts would end elsewhere under bash alone"


def test_a_rare_character_after_a_brace_is_kept():
    assert "{\U000e0100" in shell_command("echo {\U000e0100 && b")[-1]
