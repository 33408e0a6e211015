"""Imports point one way, as docs/architecture.md draws them."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import comove

# A part imports only from itself and from the rows below its own.
LAYERS = [
    {"__init__", "__main__"},
    {"cli", "notebook"},
    {"demo", "replay"},
    {"page"},
    {"kafka", "files", "http", "process"},
    {"alertmanager", "decode"},
    {"pipeline", "pairs", "links"},
    {"tune", "families", "outliers"},
    {"clusters", "mpc", "series"},
    {"config", "factorize", "jit_structs", "period", "selection"},
    {"growable", "interner", "jit", "times"},
    {"arrays", "errors", "logs", "partitions"},
]
PURE = {"decode", "pipeline", "tune", "pairs", "families", "outliers", "clusters", "mpc", "series"}

ROOT = Path(comove.__file__).parent
PATHS = {".".join(path.relative_to(ROOT.parent).with_suffix("").parts): path for path in ROOT.rglob("*.py")}


def imported_by(nodes):
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            children = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (child if child in PATHS else node.module for child in children)


TREES = {module: ast.parse(path.read_text()) for module, path in PATHS.items()}
IMPORTS = {module: set(imported_by(ast.walk(tree))) for module, tree in TREES.items()}  # in functions too


def part_of(module):
    return module.split(".")[1]


def importers_of(*libraries):
    return {module for module, names in IMPORTS.items() if {n.split(".")[0] for n in names} & set(libraries)}


def test_imports_point_down():
    row = {part: number for number, parts in enumerate(LAYERS) for part in parts}
    assert {part_of(module) for module in PATHS} == row.keys()
    upward = [
        (module, name)
        for module, names in IMPORTS.items()
        for name in names & PATHS.keys()
        if part_of(name) != part_of(module) and row[part_of(name)] <= row[part_of(module)]
    ]
    assert upward == []


def test_no_modules_import_each_other():
    at_the_top = {module: set(imported_by(tree.body)) for module, tree in TREES.items()}
    assert set(TopologicalSorter(at_the_top).static_order()) >= PATHS.keys()


def test_one_folder_talks_to_kafka():
    assert {module.rpartition(".")[0] for module in importers_of("confluent_kafka")} == {
        "comove.kafka.client"
    }


def test_the_pipeline_has_no_clock_no_network_and_no_metrics():
    users = importers_of("time", "socket", "prometheus_client")
    assert {module for module in users if part_of(module) in PURE} == set()


def test_the_services_take_time_and_threads_from_their_clock():
    """That is what lets them run on the in-memory Kafka. AWS's tokens and the turns run out in real time."""
    users = importers_of("time") | {
        module for module, path in PATHS.items() if " Thread(" in path.read_text()
    }
    assert {m for m in users if part_of(m) == "kafka"} == {
        "comove.kafka.clock",
        "comove.kafka.client.msk_iam",
        "comove.kafka.runtime.turns",
    }
