from contextlib import closing

import pytest

from comove.clusters.rules import ClusterRules
from comove.pipeline.rules import GroupRules, Rulebook
from comove.pipeline.warm import warm_up
from support.deployment import Deployment


@pytest.fixture(scope="session", autouse=True)
def compiled():
    """So that no worker that a test waits for has to compile."""
    warm_up(Rulebook(GroupRules(1, 0, ClusterRules(alpha=0))))


@pytest.fixture
def site(kafka, tmp_path):
    """A deployment of its own, with an input topic of three partitions."""
    with closing(Deployment(kafka, tmp_path)) as deployment:
        deployment.create()
        yield deployment
        print(*(process.log for process in deployment.processes), sep="\n")
