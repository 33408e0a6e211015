"""Client properties that must not be shown, and those that are kept in files."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from comove.errors import SettingsError

_SECRET = re.compile(r"password|passphrase|secret|key\.pem|jaas|oauthbearer\.config|user\.info|auth\.token")
_LOGIN_IN_URL = re.compile(r"//[^/]*@")
_CLIENTS_OWN = re.compile(r"sasl\.oauthbearer\.assertion\.(private\.key\.|jwt\.template\.)?file")


def is_secret(key: str, value: str) -> bool:
    return not key.endswith(".file") and bool(_SECRET.search(key) or _LOGIN_IN_URL.search(value))


def with_files_read(properties: Mapping[str, Any], table: str) -> dict[str, Any]:
    """`sasl.password.file` names a file that holds `sasl.password`, and likewise for every other key."""
    read = dict(properties)
    for key in properties:
        if key.endswith(".file") and not _CLIENTS_OWN.fullmatch(key):
            try:
                text = Path(read.pop(key)).read_text(encoding="utf-8-sig")
            except (OSError, ValueError) as error:
                cause = getattr(error, "strerror", None) or "it is not UTF-8 text"
                raise SettingsError(f'cannot read the file that {table}."{key}" names: {cause}') from None
            read[key.removesuffix(".file")] = text.rstrip("\r\n")
    return read
