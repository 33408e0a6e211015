"""What a user can say about the input topics."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

Format = Literal[
    "json", "telegraf", "influx", "prometheus", "otlp", "otlp-json", "connect", "debezium", "registry"
]
_TopicName = Annotated[str, Meta(pattern=r"^[A-Za-z0-9._-]{1,249}\Z")]
_Paths = Annotated[tuple[str, ...], Meta(min_length=1)]


class InputSettings(Struct, frozen=True, forbid_unknown_fields=True):
    topics: Annotated[tuple[_TopicName, ...], Meta(min_length=1)] = ("readings",)
    format: Format = "json"
    # Where these are not set, the format has its own.
    stream: _Paths | None = None
    group: tuple[str, ...] | None = None
    time: str | None = None
    value: _Paths | None = None
    where: dict[str, Any] = {}
    unless: dict[str, Any] = {}

    @property
    def is_native(self) -> bool:
        """Whether the messages are comove's own."""
        return self == InputSettings(self.topics)
