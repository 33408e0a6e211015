"""The settings file that holds the proposals, and everything that was given."""

import glob
from typing import NamedTuple

from msgspec import structs

from comove.clusters.rules import ClusterRules
from comove.credentials import is_secret
from comove.durations import format_duration
from comove.settings import Settings
from comove.tables import Table, merged
from comove.tune.propose import Proposal

_ALWAYS_SHOWN = ("alpha", "min_streams", "min_ticks")
_CLIENTS = ("kafka", "registry")


class Tuned(NamedTuple):
    group: str
    tick: int
    grace: int
    proposal: Proposal


def chosen(rules: ClusterRules) -> Table:
    """The settings that are worth writing down."""
    plain = structs.asdict(ClusterRules(alpha=0))
    return {
        key: value
        for key, value in structs.asdict(rules).items()
        if key in _ALWAYS_SHOWN or value != plain[key]
    }


def secrets(settings: Settings) -> list[str]:
    """The settings that are never printed."""
    given = settings.given()
    return [
        f'{table}."{key}"' for table in _CLIENTS for key in given[table] if is_secret(key, given[table][key])
    ]


def document(settings: Settings, tuned: list[Tuned]) -> Table:
    """The first of `tuned` also speaks for the groups that are not among them."""
    given = settings.given()
    for table in _CLIENTS:
        given[table] = {key: value for key, value in given[table].items() if not is_secret(key, value)}
    patterns: Table = given.pop("groups", {})
    tables = {one.group: merged(_proposed(one), settings.given_for(one.group)) for one in tuned}
    leading = tables[tuned[0].group]
    if not patterns and all(table == leading for table in tables.values()):
        return merged(leading, given)

    # A group's table cannot switch off what [cluster] switches on, so preparations go under patterns only.
    shared = {"align": leading["align"], "cluster": {"alpha": leading["cluster"]["alpha"]}}
    groups = {glob.escape(group): table for group, table in tables.items()}
    rest = merged(_proposed(tuned[0]), settings.given_for(None))
    for pattern, own in (patterns | {"*": patterns.get("*", {})}).items():
        groups.setdefault(pattern, merged(rest, own))
    return merged(shared, given) | {"groups": groups}


def _proposed(tuned: Tuned) -> Table:
    align = {"tick": format_duration(tuned.tick), "grace": format_duration(tuned.grace)}
    return {"align": align, "cluster": chosen(tuned.proposal.options[0].verdict.rules)}
