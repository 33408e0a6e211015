"""What a user can say about a file that does not speak for itself."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta


class FileOptions(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """None is needed until an error message asks for it."""

    layout: Annotated[
        Literal["long", "wide", "rows"] | None,
        Meta(description="long: a row is a reading; wide: a column is a stream; rows: a row is a stream"),
    ] = None
    time_column: Annotated[str | None, Meta(description="the column that holds the time")] = None
    stream_column: Annotated[
        str | None, Meta(description="the column that names the stream, or several with commas between")
    ] = None
    value_column: Annotated[str | None, Meta(description="the column that holds the value")] = None
    group_column: Annotated[str | None, Meta(description="the column that names the group")] = None
    ignore_columns: Annotated[str | None, Meta(description="columns to skip, with commas between")] = None
    timezone: Annotated[
        str | None, Meta(description="the zone of times that have none, such as Europe/Berlin; else UTC")
    ] = None
    dates: Annotated[
        Literal["day-first", "month-first", "spreadsheet", "epoch"] | None,
        Meta(description="how to read a time such as 01/02/2024 or 45292.5"),
    ] = None
    decimal: Annotated[Literal["point", "comma"] | None, Meta(description="the decimal mark")] = None
    encoding: Annotated[str, Meta(description="the text's encoding, such as cp1252 or utf-16")] = "utf-8"
