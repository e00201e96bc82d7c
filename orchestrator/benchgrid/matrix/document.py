"""Parses YAML into text, lists and mappings, and remembers the line of each.

PyYAML's own loaders would read `3.10` as 3.1 and `on` as True, and let a repeated key win in silence.
"""

import re
from typing import TypeAlias

import yaml

from benchgrid.matrix import syntax
from benchgrid.matrix.limits import MAX_CHARACTERS, MAX_DEPTH, MAX_VALUES
from benchgrid.matrix.problems import Place, Problems

Tree: TypeAlias = "str | list[Tree] | dict[str, Tree] | None"

_STANDARD = "tag:yaml.org,2002:"
_NULL = "tag:yaml.org,2002:null"
_MERGE = "tag:yaml.org,2002:merge"


class Null(str):
    """A bare `null` or `~`: nothing where a list or mapping belongs, and text anywhere else."""


def parse(text: str, problems: Problems) -> Tree:
    """Parses YAML text into a tree, and records each value's line and any errors in `problems`."""
    root = syntax.compose(text, problems)
    return None if root is None else _Converter(problems).convert(root, ())


class _Converter:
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
                for source in value.value if isinstance(value, yaml.SequenceNode) else [value]:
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
            message = f"{syntax.TOO_DEEP} Does an alias hold itself?"
        elif self._values > MAX_VALUES:
            message = syntax.TOO_MANY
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


def _line(node: yaml.Node) -> int:
    return int(node.start_mark.line) + 1
