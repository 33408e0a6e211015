"""The page's JSON endpoints."""

from collections.abc import Callable
from typing import Annotated, Any
from urllib.parse import parse_qsl

import msgspec
from msgspec import Meta, Struct

from comove.errors import InputError
from comove.kafka.published.library import Library
from comove.views import listings
from comove.views.companions import companions
from comove.views.lines import values
from comove.views.pictures import KINDS
from comove.views.scene import View


class _Query(Struct, kw_only=True, forbid_unknown_fields=True):
    limit: Annotated[int, Meta(ge=1, le=10_000)] = 100


class _Page(_Query, kw_only=True):
    offset: Annotated[int, Meta(ge=0)] = 0

    @property
    def page(self) -> slice:
        return slice(self.offset, self.offset + self.limit)


class _Search(_Query, kw_only=True):
    q: Annotated[str, Meta(min_length=1)]


class _Families(_Page, kw_only=True):
    group: str = "default"


class _Clusters(_Families, kw_only=True):
    family: str | None = None


class _Peers(_Query, kw_only=True):
    group: str = "default"
    stream: str


class _Picture(Struct, forbid_unknown_fields=True):
    group: str
    kind: Annotated[str, Meta(pattern=rf"^({'|'.join(KINDS)})\Z")]
    id: str = ""


def _groups(library: Library, query: _Page) -> View:
    groups = listings.ranked_groups(library.summaries())
    return {"total": len(groups), "groups": groups[query.page]}


def _picture(library: Library, query: _Picture) -> View:
    pictures = library.pictures(query.group)
    view = KINDS[query.kind](pictures, query.id)
    if chart := view.get("chart"):
        chart.values = values(pictures.scene, chart.streams + chart.others, chart.ticks(pictures.scene))
    return view


ENDPOINTS: dict[str, tuple[type[Struct], Callable[[Library, Any], View]]] = {
    "/api/groups": (_Page, _groups),
    "/api/search": (_Search, lambda library, q: listings.search(library.streams(), q.q, q.limit)),
    "/api/families": (_Families, lambda library, q: listings.families(library.pictures(q.group), q.page)),
    "/api/clusters": (
        _Clusters,
        lambda library, q: listings.clusters(library.pictures(q.group), q.family, q.page),
    ),
    "/api/peers": (_Peers, lambda library, q: companions(library.pictures(q.group).scene, q.stream, q.limit)),
    "/api/picture": (_Picture, _picture),
}


def question(path: str, query: str) -> Callable[[Library], View]:
    """A bad query is refused here, before anything is read."""
    shape, answer = ENDPOINTS[path]
    try:
        asked = msgspec.convert(dict(parse_qsl(query, keep_blank_values=True)), shape, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(f"bad query: {error}") from None
    return lambda library: answer(library, asked)
