"""SASL over TLS, as a user who has only the permissions that the manual lists."""

import json
import subprocess
from contextlib import closing
from urllib.request import urlopen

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
from support.fleets import START, expected_deltas, fleet
from support.servers import identity_provider, serving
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
        "listener.name.sasl_ssl.sasl.enabled.mechanisms": "SCRAM-SHA-256,OAUTHBEARER",
        "listener.name.sasl_ssl.oauthbearer.sasl.jaas.config": (
            "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required "
            'unsecuredLoginStringClaim_sub="broker";'
        ),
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


def to_fix(site, **settings):
    checked = site.command("check", **settings)
    assert PASSWORD not in checked.stdout + checked.stderr
    faults = [line.split(maxsplit=2)[1:] for line in checked.stdout.splitlines() if line.startswith("FIX")]
    assert checked.returncode == bool(faults)
    return dict(faults)


def test_a_user_who_may_not_create_topics(secured):
    site, login = secured
    site.create()
    impostor = site.start(kafka__sasl_password=PASSWORD + "?")
    wait_until(lambda: "Authentication failed" in impostor.log)
    assert "permissions that comove needs" in site.start().failure()
    assert to_fix(site).keys() == {"input", "topics", "groups", "transactions"}
    assert "and the credentials" in to_fix(site, kafka__sasl_password=PASSWORD + "?")["connection"]
    assert "ssl.ca.location" in to_fix(site, kafka__ssl_ca_location="probe")["connection"]

    for kind, suffix, operation in PERMISSIONS:
        resource = ResourceType[kind], site.name + suffix, ResourcePatternType.PREFIXED
        acl = AclBinding(*resource, "User:worker", "*", AclOperation[operation], AclPermissionType.ALLOW)
        site.admin.create_acls([acl])[acl].result()
    assert f"cannot create {site.name}." in site.start().failure()

    assert "cannot create" in to_fix(site)["topics"]

    for topic, config in Topics(site.name).all.items():
        site.create(topic, 2, **config)
    assert to_fix(site) == {}

    messages = fleet(40)
    half = sum(message["ts"] < START + 20_000 for message in messages)
    (secret := site.folder / "secret").write_text(PASSWORD + "\n")
    with serving(identity_provider(f"worker:{PASSWORD}")) as url:
        oauth = {
            "method": "oidc",
            "token_endpoint_url": url,
            "client_id": "worker",
            "client_secret_file": secret,
        }
        oauth = {f"kafka__sasl_oauthbearer_{key}": value for key, value in oauth.items()}
        by_token = site.start(kafka__sasl_mechanism="OAUTHBEARER", kafka__sasl_password="", **oauth)
        site.send(messages[:half])
        wait_until(lambda: site.records("deltas"))
        assert by_token.stop() == 0
    page = f"127.0.0.1:{free_port()}"
    worker, sidecar = site.start(page__listen=page).ready(), site.start("outliers").ready()
    site.send(messages[half:])
    site.expect(expected_deltas(messages))
    wait_until(lambda: site.table("models"))
    with comove.subscribe(login, site.name) as subscription:
        wait_until(lambda: site.table("clusters").keys() == subscription.clusters.keys() != set())
    with urlopen(f"http://{page}/api/clusters?group=plant") as answer:
        assert json.load(answer)["total"] == len(site.table("clusters"))
    assert "refused" not in worker.log + sidecar.log
    assert not any(PASSWORD in process.log + process.get("/metrics")[1] for process in site.processes)
