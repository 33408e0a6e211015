"""The named formats: how each is parsed, and where it has the parts of a reading."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec

from comove.errors import InputError, SettingsError
from comove.payloads import connect, influx, native, otlp, telegraf
from comove.payloads.documents import shape_of
from comove.payloads.layout import Layout, Preset
from comove.payloads.mapping import Mapping
from comove.payloads.options import InputSettings
from comove.payloads.parsing import Parser, parse_json, parser
from comove.payloads.records import Decoder, LookUp

_METRIC = Preset(("tags.*",), ("name",), "timestamp", ("fields.*",), flat=("tags", "fields"), is_mixed=True)
_OTLP = Preset(("resource.*", "attributes.*"), ("name",), "time", flat=("resource", "attributes"))
_PRESETS = {
    "telegraf": _METRIC,
    "influx": _METRIC,
    "prometheus": Preset(("labels.*",), ("labels.__name__",), "timestamp", flat=("labels",)),
    "otlp": _OTLP,
    "otlp-json": _OTLP,
    "debezium": Preset(
        ("after.stream",), ("after.group",), "after.ts", ("after.value",), {"op": ["c", "u", "r"]}
    ),
}


def decoder(settings: InputSettings, look_up: LookUp | None = None) -> Decoder:
    """`look_up` is needed for the format `registry`."""
    if settings.is_native:
        return native.decode
    layout = Layout(settings, _PRESETS.get(settings.format, Preset()))
    if look_up:
        with needing("registry"):
            from comove.payloads.framed import Framed
        framed = Framed(look_up)
        return Mapping(layout, framed.parse, framed.parse_keys).decode
    parse = _parser(settings.format, layout)
    parse_keys = parse if settings.format in ("connect", "debezium") else parser(parse_json)
    return Mapping(
        layout, lambda payloads, _: parse(payloads), lambda records: parse_keys([r.key() for r in records])
    ).decode


@contextmanager
def needing(extra: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise SettingsError(
            f'input.format = "{extra}" needs more packages ({error}); '
            f'install them with `pip install ".[{extra}]"` in a clone of comove'
        ) from None


def _parser(name: str, layout: Layout) -> Parser:
    if name == "influx":
        return parser(influx.parse)
    if name in ("connect", "debezium"):
        return parser(connect.parse)
    if name == "otlp-json":
        return parser(otlp.parse_json)
    if name == "otlp":
        return _otlp_protobuf()
    if name == "telegraf":
        return telegraf.parse
    return parser(msgspec.json.Decoder(shape_of(layout.paths)).decode, parse_json)


def _otlp_protobuf() -> Parser:
    with needing("otlp"):
        from google.protobuf.message import DecodeError
        from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData

    def parse(payload: bytes) -> list[Any]:
        try:
            return otlp.points(MetricsData.FromString(payload))
        except DecodeError as error:
            raise InputError(f"it is not OTLP in protobuf: {error}") from None

    return parser(parse)
