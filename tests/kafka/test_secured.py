"""SASL over TLS, as a user who has only the permissions that the manual lists."""

import subprocess
from contextlib import closing

import pytest
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)

import comove
from comove.kafka.topics import Topics
from support.brokers import LocalKafka, free_port
from support.deployment import Deployment
from support.fleets import expected_deltas, fleet
from support.waiting import wait_until

PASSWORD = "open-sesame-for-tests"
STORE = ["-keystore", "broker.p12", "-storepass", "for-tests", "-alias", "broker"]
PERMISSIONS = [
    ("TOPIC", "-in", "READ"),
    ("TOPIC", ".", "READ"),
    ("TOPIC", ".", "WRITE"),
    ("TOPIC", ".", "DESCRIBE_CONFIGS"),
    ("TOPIC", ".", "DELETE"),
    ("GROUP", ".", "READ"),
    ("TRANSACTIONAL_ID", ".", "WRITE"),
]


@pytest.fixture
def secured(java, tmp_path):
    """A deployment that tests reach in the clear, and the properties with which comove must log in."""
    subject = ["-dname", "CN=127.0.0.1", "-ext", "san=ip:127.0.0.1"]
    for arguments in ["-genkeypair", "-keyalg", "EC", *subject], ["-exportcert", "-rfc", "-file", "ca.pem"]:
        subprocess.run(["keytool", *arguments, *STORE], cwd=tmp_path, check=True, capture_output=True)
    address = f"127.0.0.1:{free_port()}"
    properties = {
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
        "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL",
        "listener.name.sasl_ssl.sasl.enabled.mechanisms": "SCRAM-SHA-256",
        "listener.name.sasl_ssl.scram-sha-256.sasl.jaas.config": (
            "org.apache.kafka.common.security.scram.ScramLoginModule required;"
        ),
        "ssl.keystore.location": "broker.p12",
        "ssl.keystore.password": "for-tests",
    }
    user = ["--add-scram", f"SCRAM-SHA-256=[name=worker,password={PASSWORD}]"]
    kafka = LocalKafka(tmp_path, 1, properties, [f"SASL_SSL://{address}"], user)
    with kafka, closing(Deployment(kafka.address, tmp_path)) as site:
        login = {
            "bootstrap.servers": address,
            "security.protocol": "SASL_SSL",
            "ssl.ca.location": str(tmp_path / "ca.pem"),
            "sasl.mechanism": "SCRAM-SHA-256",
            "sasl.username": "worker",
            "sasl.password": PASSWORD,
        }
        site.settings |= {f"kafka__{key.replace('.', '_')}": value for key, value in login.items()}
        yield site, login


def test_a_user_who_may_not_create_topics(secured):
    site, login = secured
    site.create()
    impostor = site.start(kafka__sasl_password=PASSWORD + "?")
    wait_until(lambda: "Authentication failed" in impostor.log)
    assert "permissions that comove needs" in site.start().failure()

    for kind, suffix, operation in PERMISSIONS:
        resource = ResourceType[kind], site.name + suffix, ResourcePatternType.PREFIXED
        acl = AclBinding(*resource, "User:worker", "*", AclOperation[operation], AclPermissionType.ALLOW)
        site.admin.create_acls([acl])[acl].result()
    assert f"cannot create {site.name}." in site.start().failure()

    for topic, config in Topics(site.name).all.items():
        site.create(topic, 2, **config)
    worker, sidecar = site.start().ready(), site.start("outliers").ready()
    site.send(messages := fleet(40))
    site.expect(expected_deltas(messages))
    wait_until(lambda: site.table("models"))
    with comove.subscribe(login, site.name) as subscription:
        wait_until(lambda: site.table("clusters").keys() == subscription.clusters.keys() != set())
    assert "refused" not in worker.log + sidecar.log
    assert not any(PASSWORD in process.log + process.get("/metrics")[1] for process in site.processes)
