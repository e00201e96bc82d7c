"""Composes YAML text into nodes, and turns PyYAML's errors into advice."""

import contextlib
import re

import yaml

from benchgrid.matrix.limits import MAX_DEPTH, MAX_VALUES
from benchgrid.matrix.problems import Problems

TOO_DEEP = f"this is nested deeper than the limit of {MAX_DEPTH}."
TOO_MANY = f"the file passes the limit of {MAX_VALUES:,} keys and values here, counting each use of an alias."

FAST_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def compose(text: str, problems: Problems) -> yaml.Node | None:
    """Returns the root node of a YAML document, or None if it is empty. Raises UsageError for bad YAML."""
    _check_size(text, problems)
    try:
        loader = yaml.SafeLoader(text)
        return loader.get_single_node()
    except yaml.MarkedYAMLError as error:
        raise problems.fatal(*_explain(error, text.split("\n"))) from error
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise problems.fatal(line, "this line holds a control character. Remove it.") from error
    except RecursionError as error:
        raise problems.fatal(loader.line + 1, TOO_DEEP) from error
    except (ValueError, OverflowError) as error:
        message = "an escape here is not a character. Use single quotes to keep a backslash."
        raise problems.fatal(loader.line + 1, message) from error


def _check_size(text: str, problems: Problems) -> None:
    """Checks the depth and the number of values against their limits, with the fast C parser.

    The Python parser has the better errors, but takes many seconds over a file that is too large.
    """
    depth = values = 0
    with contextlib.suppress(yaml.YAMLError, ValueError, OverflowError):
        for event in yaml.parse(text, FAST_LOADER):
            if isinstance(event, yaml.CollectionStartEvent):
                depth += 1
            elif isinstance(event, yaml.CollectionEndEvent):
                depth -= 1
            if isinstance(event, yaml.NodeEvent):
                values += 1
            if depth > MAX_DEPTH or values > MAX_VALUES:
                line = event.start_mark.line + 1 if event.start_mark else 1
                raise problems.fatal(line, TOO_DEEP if depth > MAX_DEPTH else TOO_MANY)


def _explain(error: yaml.MarkedYAMLError, lines: list[str]) -> tuple[int, str]:
    mark = error.problem_mark or error.context_mark
    index = min(mark.line if mark else 0, len(lines) - 1)
    context, problem, line = error.context or "", error.problem or "", lines[index][:1000]
    if "single document" in context:
        return index + 1, "a second YAML document starts here. Remove this `---`."
    if "duplicate anchor" in context:
        return index + 1, "an earlier anchor has this name. Rename one."
    if line.startswith("```"):
        advice = "This is a Markdown fence: remove it, and the one that closes it."
    elif "alias" in context + problem:
        advice = "A `*` refers to an `&anchor` above it. Quote a value that starts with `*`."
    elif "\t" in line:
        advice = "YAML does not allow tabs here: use spaces."
    elif "double-quoted" in context and "escape" in problem:
        advice = "Use single quotes to keep a backslash."
    elif "flow" in context and (extra := re.search(r"[\w.-]+\[[\w ,.-]+\][^,\]}]*", line)):
        advice = f'Inside [...], quote a requirement that has extras: "{extra[0].strip()}".'
    elif error.context_mark and ("flow" in context or "quoted" in context):
        index = error.context_mark.line
        advice = "Close the bracket or quote that opens here, and quote any value with punctuation."
    else:
        if error.context_mark and "simple key" in context:
            index = error.context_mark.line
        advice = "Check the indentation, put a space after each colon, and quote any value with punctuation."
    return index + 1, f"not valid YAML ({problem}). {advice}"
