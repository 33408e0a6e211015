"""The `[outliers]` settings. Imports nothing heavy, as the command line's help reads it."""

from typing import Annotated

from msgspec import Meta, Struct


class OutlierRules(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    every: Annotated[int, Meta(description="ticks between fits", ge=1)] = 10
    window: Annotated[int, Meta(description="ticks that each fit looks at", ge=16)] = 60
    threshold: Annotated[
        float, Meta(description="score at which an alert fires; raised for an unruly fleet", ge=1, le=1000)
    ] = 4.0
    forget: Annotated[
        int, Meta(description="ticks until a silent stream is forgotten or a lasting step accepted", ge=0)
    ] = 600
