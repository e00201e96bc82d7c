"""The base class of requests and events, with their conversion to and from JSON."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any, Callable, ClassVar, Dict, TypeVar, get_args

Json = Dict[str, Any]
M = TypeVar("M", bound="Message")


@dataclasses.dataclass
class Message:
    """A value that crosses processes or is stored, as one JSON object."""

    KIND: ClassVar[str]
    """Names the type in JSON. Stored results hold it, so it never changes."""

    def to_json(self) -> Json:
        """Returns the kind, and the fields that differ from their defaults."""
        defaults = _defaults(type(self))  # type: ignore[arg-type]
        fields = {name: value for name, value in vars(self).items() if value != defaults[name]}
        return {"event": self.KIND, **fields}

    @classmethod
    def from_json(cls: type[M], fields: Json) -> M:
        """Makes a message from its JSON. Fields that a later release has added are passed over."""
        known = _defaults(cls)  # type: ignore[arg-type]
        return cls(**{name: value for name, value in fields.items() if name in known})


def parser_for(union: Any) -> Callable[[Json], Any]:
    """Returns a function that parses any message of a `Union`, and gives None for any other kind."""
    types = {member.KIND: member for member in get_args(union)}

    def parse(fields: Json) -> Any:
        member = types.get(fields["event"])
        return member and member.from_json(fields)

    return parse


@functools.lru_cache(maxsize=None)
def _defaults(message_type: type[Message]) -> dict[str, object]:
    """Returns each field's default, or for a field that has none, a value that equals no other."""
    defaults: dict[str, object] = {}
    for field in dataclasses.fields(message_type):
        if field.default_factory is dataclasses.MISSING:
            defaults[field.name] = field.default
        else:
            defaults[field.name] = field.default_factory()
    return defaults
