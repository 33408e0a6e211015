"""Settings as plain nested tables: read from a file or the environment, and laid over each other."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from comove.errors import SettingsError

Table = dict[str, Any]


def from_file(path: str) -> Table:
    try:
        return tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise SettingsError(f"cannot read the settings in {path}: {error}") from None


def from_environment(environment: Mapping[str, str]) -> Table:
    """COMOVE_CLUSTER__ALPHA is cluster.alpha, and COMOVE_KAFKA__SASL_USERNAME is kafka."sasl.username"."""
    given: Table = {}
    for variable, value in environment.items():
        if not variable.startswith("COMOVE_"):
            continue
        *tables, key = variable.removeprefix("COMOVE_").split("__")
        key = key.lower()
        if not tables and key not in ("name", "partitions"):
            continue  # Kubernetes sets COMOVE_PORT and others for a service named comove
        # A group's pattern keeps its letter case.
        tables = [
            table if i == 1 and tables[0] == "GROUPS" else table.lower() for i, table in enumerate(tables)
        ]
        has_dots = tables in (["kafka"], ["registry"]) and key != "log_level"
        entry: Table = {key.replace("_", ".") if has_dots else key: value}
        for table in reversed(tables):
            entry = {table: entry}
        given = merged(given, entry)
    return given


def merged(base: Mapping[str, Any], over: Mapping[str, Any]) -> Table:
    """Tables are merged too; other values of `over` replace those of `base`."""
    result = dict(base)
    for key, value in over.items():
        nested = isinstance(value, dict) and isinstance(base.get(key), dict)
        result[key] = merged(base[key], value) if nested else value
    return result


def dotted(table: Table, prefix: str = "") -> dict[str, str]:
    """TOML reads an unquoted bootstrap.servers as a table; librdkafka wants one key, and text."""
    flat: dict[str, str] = {}
    for key, value in table.items():
        if isinstance(value, dict):
            flat |= dotted(value, f"{prefix}{key}.")
        elif isinstance(value, list):
            flat[prefix + key] = ",".join(map(str, value))
        else:
            flat[prefix + key] = str(value).lower() if isinstance(value, bool) else str(value)
    return flat
