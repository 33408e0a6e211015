"""The decoder for the input topics."""

from comove.credentials import with_files_read
from comove.errors import SettingsError
from comove.payloads.formats import decoder, needing
from comove.payloads.records import Decoder
from comove.settings import Settings


def input_decoder(settings: Settings) -> Decoder:
    if settings.input.format != "registry":
        return decoder(settings.input)
    if "url" not in (properties := with_files_read(settings.registry, "registry")):
        raise SettingsError(
            'input.format = "registry" needs the address of the Schema Registry, as registry.url'
        )
    with needing("registry"):
        from comove.kafka.registry import Registry
    return decoder(settings.input, Registry(properties).look_up)
