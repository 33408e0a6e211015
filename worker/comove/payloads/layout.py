"""Where a format's documents have the parts of a reading, once the user's settings are laid over it."""

from typing import Any, NamedTuple

from comove.errors import SettingsError
from comove.payloads.conditions import conditions
from comove.payloads.options import InputSettings
from comove.payloads.paths import Path, parse_path
from comove.tables import merged


class Preset(NamedTuple):
    stream: tuple[str, ...] = ("stream",)
    group: tuple[str, ...] = ("group",)
    time: str = "ts"
    value: tuple[str, ...] = ("value",)
    where: dict[str, Any] = {}  # noqa: RUF012
    flat: tuple[str, ...] = ()  # the keys of its objects of labels
    is_mixed: bool = False  # whether messages without the value are usual, being about something else


class Layout:
    def __init__(self, settings: InputSettings, preset: Preset) -> None:
        def paths(texts: tuple[str, ...], setting: str) -> list[Path]:
            return [parse_path(text, setting, preset.flat) for text in texts]

        self.stream = paths(settings.stream or preset.stream, "stream")
        self.group = paths(preset.group if settings.group is None else settings.group, "group")
        self.values = paths(settings.value or preset.value, "value")
        (self.time,) = paths((settings.time or preset.time,), "time")
        self.conditions = [
            *conditions(merged(preset.where, settings.where), "where", preset.flat),
            *conditions(settings.unless, "unless", preset.flat),
        ]
        # What the user has not named may be absent.
        self.needs_time = settings.time is not None
        self.needs_group = settings.group is not None or preset.is_mixed
        self.needs_value = not preset.is_mixed

        self.field_names_stream = self.stream[-1].source == "$field"
        if self.field_names_stream:
            self.stream.pop()
        self.has_fields = len(self.values) > 1 or self.values[0].is_wild
        parts = [*self.stream, *self.group, self.time, *self.values]
        self.paths = parts + [condition.path for condition in self.conditions]
        self.arrays = max((path.arrays for path in self.paths), key=len)
        # For each wildcard, the keys under it that say something else.
        self.used = {wild: _keys_under(wild, parts) for wild in parts if wild.is_wild}
        self._check()

    def _check(self) -> None:
        if self.time.is_wild:
            raise SettingsError(f"input.time cannot be {self.time.text!r}: it takes the path of one field")
        if len(self.values) > 1 and any(path.is_wild for path in self.values):
            raise SettingsError("input.value takes either one path with * or a list of paths without")
        longest = max(self.paths, key=lambda path: len(path.arrays))
        for path in self.paths:
            if path.source == "$field":
                raise SettingsError("$field can only be the last part of input.stream")
            if path.arrays != self.arrays[: len(path.arrays)]:
                raise SettingsError(
                    f"{path.text} and {longest.text} of [input] go through different arrays; "
                    "one array must lie within the other"
                )


def _keys_under(wild: Path, paths: list[Path]) -> set[Any]:
    level, depth = len(wild.arrays), len(wild.keys)
    ways = [(*p.arrays, p.keys)[level] for p in paths if p.source == wild.source and len(p.arrays) >= level]
    return {way[depth] for way in ways if way[:depth] == wild.keys and len(way) > depth}
