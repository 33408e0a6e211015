import pytest

pytest.register_assert_rewrite("support")

from support import brokers  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--require-kafka", action="store_true", help="fail where broker tests would be skipped")
    parser.addoption("--soak", type=int, metavar="SEED", help="run the fault tests at full length")


@pytest.fixture(scope="session")
def java(request):
    if not brokers.java_runs():
        give_up = pytest.fail if request.config.getoption("--require-kafka") else pytest.skip
        give_up("this test needs Apache Kafka: install Java 17 or later and Maven (Docker serves for most)")


@pytest.fixture(scope="session")
def kafka(request, tmp_path_factory):
    """The address of a real broker."""
    if brokers.docker_runs():
        with brokers.container_kafka() as address:
            yield address
    else:
        request.getfixturevalue("java")
        with brokers.LocalKafka(tmp_path_factory.mktemp("kafka")) as local:
            yield local.address
