"""The settings of the page."""

from msgspec import Struct


class PageSettings(Struct, frozen=True, forbid_unknown_fields=True):
    listen: str | None = None
