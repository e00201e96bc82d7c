import re
import time
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from benchgrid.findings import signatures
from benchgrid.findings.messages import fold
from benchgrid.results.model import shape_of

GROUPS = yaml.safe_load(Path(__file__).with_name("logs.yaml").read_bytes())
LOGS = [
    pytest.param(log, set(group["ids"]), id=f"{name}-{number}")
    for name, group in GROUPS.items()
    for number, log in enumerate(group["logs"])
]
LINES = [line for group in GROUPS.values() for log in group["logs"] for line in signatures.lines_of(log)]
FOLDED = re.compile(r"\[\.\.\. ([\d,]+) more lines like these \.\.\.\]")
MISMATCH = "triton_autotuner.cc:816] Results do not match the reference."


def ids_in(log, own=(), ignored_shapes=()):
    return [match.id for match in signatures.find(log, signatures.known(own), ignored_shapes)]


def patterns_of(signature):
    return [*signature.patterns, *(pattern for pair in signature.with_context for pattern in pair)]


def difference(number):
    return f"buffer_comparator.cc:149] Difference at {number}: {number / 7 - 20:.4f}, expected -8.{number}"


@pytest.mark.parametrize(("log", "ids"), LOGS)
def test_a_log_gives_exactly_its_kinds(log, ids):
    assert set(ids_in(log)) == ids


@pytest.mark.parametrize(
    "template",
    ["\x1b[1m\x1b[31mE   {}\x1b[0m\n", "2024-02-19T10:15:42.1234567Z {}\r\n", "[gw1] \t{}  \n"],
    ids=["colours", "timestamps", "worker"],
)
def test_what_surrounds_a_line_changes_nothing(template):
    for group in GROUPS.values():
        for log in group["logs"]:
            assert set(ids_in("".join(map(template.format, log.splitlines())))) == set(group["ids"]), log


def test_colours_inside_a_line_are_dropped():
    (match,) = signatures.find("\x1b[1;35mImportError\x1b[0m: No module named 'jax'", signatures.known())
    assert match.line == "ImportError: No module named 'jax'"


def test_the_built_in_kinds_are_those_with_logs():
    ids = {signature.id for signature in signatures.built_in()}
    assert ids == {id for group in GROUPS.values() for id in group["ids"]}


def test_the_ids_that_users_may_have_overridden_stay():
    ids = {signature.id for signature in signatures.built_in()}
    assert ids >= {
        *("tolerance", "gpu-memory", "fork-after-init", "autotuner-mismatch", "slice-race", "cpu-fallback"),
        *("driver-too-old", "cuda-library-mismatch", "no-kernel-image", "illegal-instruction", "numpy-abi"),
        *("jaxlib-mismatch", "protobuf-mismatch", "duplicate-openmp", "shared-memory", "system-library"),
        *("no-compiler", "static-tls", "missing-module"),
    }


def built_in_with(pattern):
    return signatures.Signature.from_built_in("mine", {"patterns": [pattern], "cause": "", "remedy": ""})


@pytest.mark.parametrize(
    "pattern",
    [
        "boom",
        {"line": "boom"},
        {"line": "boom", "with": "bang"},
        {"line": "boom", "source": ""},
        {"line": "boom", "source": []},
        {"line": "boom", "source": "seen in a log"},
        {"line": "boom", "source": "numpy/numpy"},
        {"line": "boom", "source": "libcudart.so.12"},
        {"line": "boom", "source": ["numpy/numpy:numpy/__init__.py", "from memory"]},
    ],
    ids=str,
)
def test_a_built_in_pattern_does_not_load_without_a_source(pattern):
    with pytest.raises(ValueError, match=r"signature mine has no valid source: .*boom"):
        built_in_with(pattern)


@pytest.mark.parametrize(
    "source",
    [
        "numpy/numpy:numpy/__init__.py",
        "numpy/numpy@v1.23.5:numpy/__init__.py",
        "libstdc++.so.6 in libstdc++6 12.2.0",
        ["https://github.com/jax-ml/jax/issues/20075", "ptxas in nvidia-cuda-nvcc-cu12 12.9.86"],
    ],
    ids=str,
)
def test_a_source_is_a_file_a_binary_or_a_thread(source):
    assert built_in_with({"line": "boom", "source": source}).lines_in(["calm", "boom"]) == ["boom"]


@pytest.mark.parametrize("signature", signatures.built_in(), ids=lambda signature: signature.id)
def test_every_pattern_has_a_log_of_its_kind(signature):
    logs = [log for group in GROUPS.values() if signature.id in group["ids"] for log in group["logs"]]
    lines = signatures.lines_of("\n".join(logs))
    assert [
        pattern.pattern for pattern in patterns_of(signature) if not any(map(pattern.search, lines))
    ] == []


@pytest.mark.parametrize("signature", signatures.built_in(), ids=lambda signature: signature.id)
def test_every_repeat_is_bounded_so_that_a_search_takes_linear_time(signature):
    for pattern in patterns_of(signature):
        operators = re.sub(r"\[[^\]]*\]", "x", re.sub(r"\\.", "x", pattern.pattern))
        assert not re.search(r"[*+]|,\}", operators), pattern.pattern


@pytest.mark.parametrize("signature", signatures.built_in(), ids=lambda signature: signature.id)
def test_a_cause_and_a_remedy_are_short_sentences(signature):
    for text in (signature.cause, signature.remedy):
        assert text.endswith(".")
        assert "\n" not in text
        assert len(text) <= 160


def test_a_match_has_its_first_line_and_counts_each_line_once():
    log = "\n".join(["compiling", *map(difference, range(300)), MISMATCH, "All algorithms tried for %dot.1"])
    (match,) = signatures.find(log, signatures.known())
    assert (match.line, match.count) == (difference(0), 302)


def test_a_users_own_signature_comes_first():
    own = {"id": "licence", "pattern": [r"licence \d+ expired"], "cause": "It expired.", "remedy": "Renew."}
    first, second = signatures.find("Illegal instruction\nlicence 7 expired", signatures.known([own]))
    assert first == signatures.Match("licence", 1, "licence 7 expired", "It expired.", "Renew.")
    assert second.id == "illegal-instruction"


def test_a_users_own_signature_replaces_the_built_in_one_with_its_id():
    own = [{"id": "tolerance", "pattern": ["drifted"], "cause": "Drift.", "remedy": ""}]
    assert ids_in("drifted", own) == ["tolerance"]
    assert ids_in("Not equal to tolerance", own) == []
    assert ids_in("Not equal to tolerance") == ["tolerance"]


def test_an_innocent_line_is_ignored_whatever_its_numbers():
    line = "W0{} xla_bridge.py:{}] a CUDA-enabled jaxlib is not installed. Falling back to cpu."
    log = line.format(219, 904) + "\nNot equal to tolerance"
    assert ids_in(log) == ["tolerance", "cpu-fallback"]
    assert ids_in(log, ignored_shapes={shape_of(line.format(301, 77))}) == ["tolerance"]


def test_an_innocent_line_does_not_excuse_others_of_its_kind():
    log = f"{difference(1)}\n{MISMATCH}"
    (match,) = signatures.find(log, signatures.known(), {shape_of(difference(2))})
    assert (match.line, match.count) == (MISMATCH, 1)


def test_five_megabytes_of_awkward_lines_are_scanned_in_seconds():
    # Repeating the start of a real line makes its pattern begin again and again, and fail late.
    pieces = [line[: len(line) * part // 4] for line in LINES for part in (1, 2, 3)]
    pieces += ["9", "a", "a ", ".", "1.", "'", "\x1b[", "Error: lib", " == ", " within 1", "Found GPU0 "]
    block = "".join((piece * 2000)[:2000] + "\n" for piece in pieces)
    log = block * (4_000_000 // len(block) + 1) + "x" * 1_000_000 + "\nthe end"
    own = [{"id": "end", "pattern": ["^the end$"], "cause": "", "remedy": ""}]
    start = time.process_time()
    ids = ids_in(log, own)
    assert time.process_time() - start < 10
    assert len(log) > 5_000_000
    assert "end" in ids


def test_near_identical_lines_fold_to_a_few():
    log = "\n".join(["compiling", *map(difference, range(300)), MISMATCH])
    assert fold(log).split("\n") == [
        "compiling",
        difference(0),
        difference(1),
        "[... 298 more lines like these ...]",
        MISMATCH,
    ]


@pytest.mark.parametrize("size", [1, 3, 10])
def test_alternating_groups_fold_and_keep_a_line_of_each_shape(size):
    lines = [line for group in range(30) for line in [*map(difference, range(group, group + size)), MISMATCH]]
    *kept, note = fold("\n".join(lines)).split("\n")
    assert kept == lines[: size + 1]
    assert note == f"[... {29 * (size + 1)} more lines like these ...]"


@pytest.mark.parametrize(
    "log",
    ["", "\n" * 20, "\n".join("abcdefghijklmnopqrstuvwxyz"), "\n".join(map(difference, range(4)))],
    ids=["empty", "blank", "distinct", "short run"],
)
def test_other_lines_stay(log):
    assert fold(log) == log


LINE = st.sampled_from(["", " ", "a", "b", "step 1", "step 22", "loss -0.5", "at 0x7f"])
RUNS = st.lists(st.tuples(st.lists(LINE, min_size=1, max_size=14), st.integers(1, 8)), min_size=1, max_size=5)


@settings(derandomize=True, deadline=None, database=None)
@given(RUNS)
def test_lines_kept_and_lines_counted_make_up_the_input(runs):
    lines = [line for group, times in runs for line in group * times]
    position, shown = 0, set()
    for line in fold("\n".join(lines)).split("\n"):
        if note := FOLDED.fullmatch(line):
            count = int(note[1].replace(",", ""))
            assert set(map(shape_of, lines[position : position + count])) <= shown
            position += count
        else:
            assert line == lines[position]
            shown.add(shape_of(line))
            position += 1
    assert position == len(lines)


@pytest.mark.parametrize("column", [990, 1985, 2000, 2990, 3999, 50_000])
def test_a_match_is_found_and_shown_at_any_column(column):
    log = f"{'x ' * (column // 2)} CUDA error: no kernel image is available for execution on the device {'y' * 3000}"
    (match,) = signatures.find(log, signatures.known())
    assert (match.id, match.count) == ("no-kernel-image", 1)
    assert "no kernel image" in match.line[:80]
    assert len(match.line) < 2100


def test_the_ends_of_a_long_line_are_its_only_ends():
    own = [{"id": "anchored", "pattern": ["^b", "b$"], "cause": "", "remedy": ""}]
    assert ids_in(f"a{'b' * 9000}a", own) == []
    assert ids_in(f"{'a' * 9000}b", own) == ["anchored"]
