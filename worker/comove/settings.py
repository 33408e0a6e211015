"""Every setting, from a TOML file, the environment and flags. Each of those overrides the one before."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, convert, structs

from comove.clusters.rules import ClusterRules
from comove.durations import parse_duration
from comove.errors import SettingsError
from comove.files.options import FileOptions
from comove.outliers.rules import OutlierRules
from comove.payloads.options import InputSettings
from comove.pipeline.rules import AlignRules, GroupRules, Limits, OutlierRulebook, Rulebook, first_match
from comove.tables import Table, dotted, from_environment, from_file, merged
from comove.validate import validate, with_numbers
from comove.web.options import PageSettings

_BY_GROUP = ("tick", "grace")  # the settings of [align] that a group may have for itself
_LISTS = ("topics", "stream", "group", "value")  # of [input]; one text may hold several, with commas between


class HttpSettings(Struct, frozen=True, forbid_unknown_fields=True):
    listen: Annotated[str, Meta(pattern=r":[0-9]{1,5}\Z")] = "127.0.0.1:9470"


class LogSettings(Struct, frozen=True, forbid_unknown_fields=True):
    format: Literal["text", "json"] = "text"


class _Document(Struct, forbid_unknown_fields=True):
    name: Annotated[str, Meta(pattern=r"^[A-Za-z0-9._-]{1,200}\Z")] = "comove"
    partitions: Annotated[int, Meta(ge=1, le=10_000)] = 6
    kafka: Table = {}
    registry: Table = {}
    input: Table = {}
    limits: Table = {}
    align: Table = {}
    cluster: Table = {}
    outliers: Table = {}
    http: Table = {}
    page: Table = {}
    log: Table = {}
    file: Table = {}
    groups: dict[str, Table] = {}


class _GroupDocument(Struct, forbid_unknown_fields=True):
    align: Table = {}
    cluster: Table = {}
    outliers: Table = {}


@dataclass(frozen=True)
class Settings:
    name: str
    partitions: int
    kafka: dict[str, str] = field(repr=False)
    registry: dict[str, str] = field(repr=False)
    input: InputSettings
    limits: Limits
    align: AlignRules
    outliers: OutlierRulebook
    http: HttpSettings
    outliers_http: HttpSettings
    page: PageSettings
    log: LogSettings
    file: FileOptions
    _document: _Document = field(repr=False)

    @property
    def has_alpha(self) -> bool:
        return "alpha" in self._document.cluster

    def timing(self, tick: int) -> Rulebook:
        """A rulebook that is good for aligning only, and so needs no `alpha`. `tick` is the default."""
        return _rulebook(self._document, {"alpha": 0} | self._document.cluster, tick)

    def rulebook(self) -> Rulebook:
        """The rules of every group."""
        document = self._document
        if not self.has_alpha:
            raise SettingsError(
                "cluster.alpha is not set. It is in your data's own units, so it has no default: give "
                "--alpha, or let `comove tune` propose one"
            )
        return _rulebook(document, document.cluster, None)

    def given(self) -> Table:
        """What was set anywhere, in tables as in the file."""
        document, unset = self._document, _Document()
        given = {
            key: value for key, value in structs.asdict(document).items() if value != getattr(unset, key)
        }
        clients = {"kafka": dotted(document.kafka), "registry": self.registry}
        return given | clients | {"cluster": _typed(document.cluster)}

    def given_for(self, group: str | None) -> Table:
        """The tables of a group, or of no group, with what it inherits of [align] and [cluster]."""
        document = self._document
        own = (first_match(document.groups, group) if group is not None else None) or Table()
        timing = {key: document.align[key] for key in _BY_GROUP if key in document.align}
        return own | {
            "align": timing | own.get("align", {}),
            "cluster": _typed(document.cluster | own.get("cluster", {})),
        }


def load_settings(
    path: str | None = None, flags: Mapping[str, Any] = {}, defaults: Mapping[str, Any] = {}
) -> Settings:
    """`flags` and `defaults` have tables as the file does."""
    layers = defaults, from_file(path) if path else {}, from_environment(os.environ), flags
    document = validate(reduce(merged, layers, Table()), _Document)
    _rulebook(document, {"alpha": 0} | document.cluster, None)  # every command names a wrong key
    for key in _LISTS:
        if isinstance(text := document.input.get(key), str):
            document.input[key] = [each.strip() for each in text.split(",") if text]
    return Settings(
        name=document.name,
        partitions=document.partitions,
        kafka={"bootstrap.servers": "localhost:9092"} | dotted(document.kafka),
        registry=dotted(document.registry),
        limits=validate(document.limits, Limits, "limits."),
        input=validate(document.input, InputSettings, "input."),
        align=_align_rules(document.align, "align."),
        outliers=_outlier_rulebook(document),
        outliers_http=validate(
            {"listen": document.outliers.get("listen", "127.0.0.1:9471")}, HttpSettings, "outliers."
        ),
        http=validate(document.http, HttpSettings, "http."),
        page=validate(document.page, PageSettings, "page."),
        log=validate(document.log, LogSettings, "log."),
        file=validate(document.file, FileOptions, "file."),
        _document=document,
    )


def _typed(cluster: Table) -> Table:
    """Flags and the environment give numbers as text."""
    kinds = {field.name: field.type for field in structs.fields(ClusterRules)}
    given = with_numbers(cluster, ClusterRules)
    return {key: convert(value, kinds[key], strict=False) for key, value in given.items()}


def _rulebook(document: _Document, cluster: Table, tick: int | None) -> Rulebook:
    def rules(own: _GroupDocument, where: str) -> GroupRules:
        if shared := own.align.keys() - _BY_GROUP:
            raise SettingsError(f"{where}align.{min(shared)} cannot be set by group; only tick and grace can")
        given = document.align | own.align
        align = _align_rules(given, f"{where}align.")
        length = align.tick if "tick" in given else tick or align.tick
        return GroupRules(
            length, align.grace, validate(cluster | own.cluster, ClusterRules, f"{where}cluster.")
        )

    default, overrides = rules(_GroupDocument(), ""), {}
    for pattern, table in document.groups.items():
        where = f'groups."{pattern}".'
        overrides[pattern] = rules(validate(table, _GroupDocument, where), where)
    return Rulebook(default, overrides)


def _outlier_rulebook(document: _Document) -> OutlierRulebook:
    shared = {key: value for key, value in document.outliers.items() if key != "listen"}
    default, overrides = validate(shared, OutlierRules, "outliers."), {}
    for pattern, table in document.groups.items():
        own = shared | table.get("outliers", {})
        overrides[pattern] = validate(own, OutlierRules, f'groups."{pattern}".outliers.')
    return OutlierRulebook(default, overrides)


def _align_rules(table: Table, where: str) -> AlignRules:
    lengths = dict(table)
    for key in table.keys() & AlignRules.__struct_fields__:
        try:
            lengths[key] = parse_duration(table[key])
            if not lengths[key] and key not in ("grace", "max_ahead"):
                raise ValueError("expected more than 0")
        except ValueError as error:
            raise SettingsError(f"{where}{key} cannot be {table[key]!r}: {error}") from None
    return validate(lengths, AlignRules, where)
