"""The `[page]` settings. Imports nothing heavy, as every command reads it."""

from typing import Annotated

from msgspec import Meta, Struct

USUAL_ADDRESS = "127.0.0.1:9472"


class PageSettings(Struct, frozen=True, forbid_unknown_fields=True):
    # Unset, it is the usual address, or any free port of loopback if that is taken.
    listen: Annotated[str, Meta(pattern=r"^off\Z|:[0-9]{1,5}\Z")] | None = None
    hosts: str | tuple[str, ...] = ()  # further names by which the page may be asked for

    @property
    def host_names(self) -> set[str]:
        """The environment gives them as one text, with commas between."""
        names = self.hosts.split(",") if isinstance(self.hosts, str) else self.hosts
        return {name.strip().lower() for name in names}
