"""Parses YAML into text, lists and mappings, and remembers the line of each.

PyYAML's own loaders would read `3.10` as 3.1 and `on` as True, and let a repeated key win in silence.
"""

import contextlib
import re
from typing import TypeAlias

import yaml

from benchgrid.matrix.problems import Place, Problems
from benchgrid.matrix.reading import MAX_CHARACTERS, MAX_DEPTH, MAX_VALUES

Tree: TypeAlias = "str | list[Tree] | dict[str, Tree] | None"

_STANDARD = "tag:yaml.org,2002:"
_NULL = "tag:yaml.org,2002:null"
_MERGE = "tag:yaml.org,2002:merge"
_FAST_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)

_TOO_DEEP = f"this is nested deeper than the limit of {MAX_DEPTH}."
_TOO_MANY = (
    f"the file passes the limit of {MAX_VALUES:,} keys and values here, counting each use of an alias."
)


class Null(str):
    """A bare `null` or `~`: nothing where a list or mapping belongs, and text anywhere else."""


def parse(text: str, problems: Problems) -> Tree:
    """Parses YAML text into a tree, and records each value's line and any errors in `problems`."""
    root = _compose(text, problems)
    if root is None:
        return None
    return _Converter(problems).convert(root, ())


def _compose(text: str, problems: Problems) -> yaml.Node | None:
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
        raise problems.fatal(loader.line + 1, _TOO_DEEP) from error
    except (ValueError, OverflowError) as error:
        message = "an escape here is not a character. Use single quotes to keep a backslash."
        raise problems.fatal(loader.line + 1, message) from error


def _check_size(text: str, problems: Problems) -> None:
    """Checks the depth and the number of values against their limits, with the fast C parser.

    The Python parser has the better errors, but takes many seconds over a file that is too large.
    """
    depth = values = 0
    with contextlib.suppress(yaml.YAMLError, ValueError, OverflowError):
        for event in yaml.parse(text, _FAST_LOADER):
            if isinstance(event, yaml.CollectionStartEvent):
                depth += 1
            elif isinstance(event, yaml.CollectionEndEvent):
                depth -= 1
            if isinstance(event, yaml.NodeEvent):
                values += 1
            if depth > MAX_DEPTH:
                raise problems.fatal(_line(event), _TOO_DEEP)
            if values > MAX_VALUES:
                raise problems.fatal(_line(event), _TOO_MANY)


def _explain(error: yaml.MarkedYAMLError, lines: list[str]) -> tuple[int, str]:
    """Returns the line to blame for a syntax error, and a message that says how to mend it."""
    mark = error.problem_mark or error.context_mark
    index = min(mark.line if mark else 0, len(lines) - 1)
    line = lines[index][:1000]
    context, problem = error.context or "", error.problem or ""
    if "single document" in context:
        return index + 1, "a second YAML document starts here. Remove this `---`."
    if "duplicate anchor" in context:
        return index + 1, "an earlier anchor has this name. Rename one."
    with_extras = re.search(r"[\w.-]+\[[\w ,.-]+\][^,\]}]*", line)
    if line.startswith("```"):
        advice = "This is a Markdown fence: remove it, and the one that closes it."
    elif "alias" in context + problem:
        advice = "A `*` refers to an `&anchor` above it. Quote a value that starts with `*`."
    elif "\t" in line:
        advice = "YAML does not allow tabs here: use spaces."
    elif "double-quoted" in context and "escape" in problem:
        advice = "Use single quotes to keep a backslash."
    elif "flow" in context and with_extras:
        advice = f'Inside [...], quote a requirement that has extras: "{with_extras[0].strip()}".'
    elif error.context_mark and ("flow" in context or "quoted" in context):
        index = error.context_mark.line
        advice = "Close the bracket or quote that opens here, and quote any value with punctuation."
    else:
        if error.context_mark and "simple key" in context:
            index = error.context_mark.line
        advice = "Check the indentation, put a space after each colon, and quote any value with punctuation."
    return index + 1, f"not valid YAML ({problem}). {advice}"


class _Converter:
    """Turns PyYAML's nodes into a tree, and counts them against the limits on the way."""

    def __init__(self, problems: Problems) -> None:
        self._problems = problems
        self._values = self._characters = 0

    def convert(self, node: yaml.Node, place: Place) -> Tree:
        self._visit(node, len(place))
        if isinstance(node, yaml.MappingNode):
            mapping = {}
            for name, (key, value) in self._entries(node, len(place)).items():
                self._problems.lines[*place, name] = _line(key)
                mapping[name] = self.convert(value, (*place, name))
            return mapping
        if isinstance(node, yaml.SequenceNode):
            return [self._item(item, place, position) for position, item in enumerate(node.value)]
        if node.tag == _NULL:
            return Null(node.value) if node.value else None
        return str(node.value)

    def _item(self, node: yaml.Node, place: Place, position: int) -> Tree:
        """Converts an item of a list, and lets later errors name it by its text or its only key."""
        self._problems.lines[*place, position] = _line(node)
        item = self.convert(node, (*place, position))
        if isinstance(item, str):
            self._problems.items.setdefault((*place, item), (*place, position))
        elif isinstance(item, dict) and len(item) == 1:
            self._problems.items.setdefault((*place, *item), (*place, position, *item))
        return item

    def _entries(self, node: yaml.MappingNode, depth: int) -> dict[str, tuple[yaml.Node, yaml.Node]]:
        """Returns a mapping's entries by key. Its own entries override those that it merges with `<<`."""
        merged: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        own: dict[str, tuple[yaml.Node, yaml.Node]] = {}
        for key, value in node.value:
            self._visit(key, depth)
            if key.tag == _MERGE:
                sources = value.value if isinstance(value, yaml.SequenceNode) else [value]
                for source in sources:
                    self._visit(source, depth)
                    if not isinstance(source, yaml.MappingNode):
                        self._problems.error(_line(key), "`<<` takes the alias of a mapping.")
                        continue
                    for name, entry in self._entries(source, depth + 1).items():
                        merged.setdefault(name, entry)
            elif not isinstance(key, yaml.ScalarNode):
                self._problems.error(_line(key), "a key must be plain text. Quote it.")
            elif key.value in own:
                first = _line(own[key.value][0])
                self._problems.error(_line(key), f"{key.value!r} is already set on line {first}. Keep one.")
            else:
                own[key.value] = (key, value)
        return merged | own

    def _visit(self, node: yaml.Node, depth: int) -> None:
        """Counts a node against the size limits, and checks its text and its tag.

        An alias shares its anchor's node, so only counting each visit shows how large a file is.
        """
        text = node.value if isinstance(node, yaml.ScalarNode) else ""
        self._values += 1
        self._characters += len(text)
        if depth > MAX_DEPTH:
            message = f"{_TOO_DEEP} Does an alias hold itself?"
        elif self._values > MAX_VALUES:
            message = _TOO_MANY
        elif self._characters > MAX_CHARACTERS:
            message = (
                f"with its aliases written out, the file passes the limit of {MAX_CHARACTERS:,} characters."
            )
        elif re.search("[\0\ud800-\udfff]", text):
            message = "this holds an escape that is not text. Remove it."
        elif not node.tag.startswith(_STANDARD):
            # If tags were allowed, `[jax>=0.4, !=0.5, flax]` would silently lose its second bound.
            message = f"YAML reads {node.tag!r} as a tag. Quote the whole value that it belongs to."
        else:
            return
        raise self._problems.fatal(_line(node), message)


def _line(part: yaml.Node | yaml.Event) -> int:
    return int(part.start_mark.line) + 1 if part.start_mark else 1
