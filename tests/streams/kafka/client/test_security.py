"""A cluster like a managed one: TLS, SASL, ACLs, and no creation of topics."""

import json
import logging
import subprocess
import time

import pytest
from click.testing import CliRunner
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ResourcePattern,
    ResourceType,
    UserScramCredentialUpsertion,
)

from tests.kafka_support import Broker, admin_client, free_port
from tests.worker_support import Deployment, wait_until
from trailcast.cli.main import main
from trailcast.config import load_settings
from trailcast.config.kafka import KafkaSettings
from trailcast.errors import TrailcastError
from trailcast.streams.kafka.admin.topics import ensure_topics

PASSWORD = "correct-horse-battery"
KEY_PASSWORD = "staple-for-the-key"
MECHANISMS = {"admin": "PLAIN", "send": "PLAIN", "worker": "SCRAM-SHA-512", "tail": "SCRAM-SHA-256"}
SECURITY = "org.apache.kafka.common.security"


class Cluster:
    def __init__(self, folder):
        self.folder = folder
        self.certificate = folder / "certificate.pem"
        self.make_certificate()
        self.broker = Broker(folder / "kafka")
        self.ports = {"SASL_SSL": self.broker.port, "SSL": free_port(), "SASL_PLAINTEXT": free_port()}
        self.broker.properties = self.listeners() | self.tls() | self.logins()

    def make_certificate(self):
        """One self-signed certificate serves as the authority, the broker's and the client's."""
        for command in (
            "req -x509 -newkey rsa:2048 -nodes -days 2 -keyout key.pem -out certificate.pem -subj /CN=admin"
            " -addext subjectAltName=IP:127.0.0.1",
            f"pkcs8 -topk8 -in key.pem -out encrypted.pem -passout pass:{KEY_PASSWORD}",
        ):
            subprocess.run(["openssl", *command.split()], cwd=self.folder, check=True, capture_output=True)
        (self.folder / "broker.pem").write_text((self.folder / "key.pem").read_text() + self.certificate.read_text())

    def listeners(self):
        ports = self.ports | {"BROKER": free_port(), "CONTROLLER": free_port()}
        protocols = [f"{name}:{name if name in self.ports else 'PLAINTEXT'}" for name in ports]
        return {
            "listeners": ",".join(f"{name}://127.0.0.1:{port}" for name, port in ports.items()),
            "listener.security.protocol.map": ",".join(protocols),
            "controller.quorum.voters": f"1@127.0.0.1:{ports['CONTROLLER']}",
        }

    def tls(self):
        return {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": self.folder / "broker.pem",
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.certificate,
            "listener.name.ssl.ssl.client.auth": "required",
        }

    def logins(self):
        plain = f'{SECURITY}.plain.PlainLoginModule required user_admin="{PASSWORD}" user_send="{PASSWORD}";'
        scram = f"{SECURITY}.scram.ScramLoginModule required;"
        modules = {"plain": plain, "scram-sha-256": scram, "scram-sha-512": scram}
        return {
            "sasl.enabled.mechanisms": ",".join(modules).upper(),
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:admin;User:CN=admin;User:ANONYMOUS",  # the last is the broker itself
            "auto.create.topics.enable": "false",
        } | {
            f"listener.name.{listener}.{mechanism}.sasl.jaas.config": module
            for listener in ("sasl_ssl", "sasl_plaintext")
            for mechanism, module in modules.items()
        }

    def settings(self, user, prefix="trailcast", **changes):
        return {
            "broker": self.broker.address,
            "prefix": prefix,
            "inputs": f"{prefix}-clicks",
            "shards": 2,
            "security_protocol": "SASL_SSL",
            "ca_file": self.certificate,
            "sasl_mechanism": MECHANISMS[user],
            "username": user,
            "password": PASSWORD,
        } | changes

    def environment(self, user, prefix, **changes):
        settings = self.settings(user, prefix, **changes)
        return {f"TRAILCAST_KAFKA_{key.upper()}": str(value) for key, value in settings.items()}

    def run(self, user, prefix, *arguments):
        return CliRunner().invoke(main, list(map(str, arguments)), env=self.environment(user, prefix))

    def admin(self):
        return admin_client(KafkaSettings(**self.settings("admin")))

    def grant_what_topics_lists(self, prefix):
        listed = json.loads(self.run("worker", prefix, "topics", "--json").stdout)["acls"]
        acls = [acl for entry in listed for acl in acls_of(entry)]
        with self.admin() as admin:
            assert not admin.create_acls(acls)["failed"]
        time.sleep(0.5)  # the broker learns of them from the controller's log


def acls_of(entry):
    kind = ResourceType[entry["resource"].upper().replace("-", "_")]
    for name in entry["names"]:
        resource = ResourcePattern(kind, name, ACLResourcePatternType[entry["pattern"].upper()])
        for operation in entry["operations"]:
            allowed = ACLOperation[operation.upper().replace("CONFIGS", "_CONFIGS")]
            yield ACL(f"User:{entry['role']}", "*", allowed, ACLPermissionType.ALLOW, resource)


@pytest.fixture(scope="module")
def cluster(kafka_installed, tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("secured"))
    with cluster.broker:
        with cluster.admin() as admin:
            for user in ("worker", "tail"):
                admin.alter_user_scram_credentials([UserScramCredentialUpsertion(user, MECHANISMS[user], PASSWORD)])
        yield cluster


@pytest.fixture
def clicks(tmp_path):
    path = tmp_path / "clicks.csv"
    rows = [f"u{n % 7},page-{n % 3},{1_700_000_000 + n}" for n in range(70)]
    path.write_text("\n".join(["user_id,action,timestamp", *rows]))
    return path


def test_the_listed_acls_are_enough_for_every_command(cluster, prefix, clicks, tmp_path):
    cluster.grant_what_topics_lists(prefix)
    assert cluster.run("admin", prefix, "topics", "--create").exit_code == 0
    assert cluster.run("worker", prefix, "topics").exit_code == 0
    assert "Sent 70 records" in cluster.run("send", prefix, "send", clicks).output

    def succeed(user, *arguments):
        result = cluster.run(user, prefix, *arguments, "--broker", cluster.broker.address)
        assert result.exit_code == 0, result.output
        return result.stdout.splitlines()

    login = {f"kafka_{name}": value for name, value in cluster.settings("worker", prefix).items()}
    with Deployment(cluster.broker.address, prefix, tmp_path, worker_log_level="debug", **login) as deployment:
        worker = deployment.start().ready()
        wait_until(lambda: len(succeed("tail", "tail", "predictions", "--until-end")) == 70)
        assert sum(int(row.rpartition(",")[2]) for row in succeed("worker", "counts")[1:]) == 70 - 7
        succeed("worker", "forget", "u1")
        wait_until(lambda: succeed("tail", "tail", "metrics", "--until-end"))
        worker.stop()
    assert PASSWORD not in worker.log.read_text()
    assert "AuthorizationFailed" not in worker.log.read_text()


def test_without_acls_topics_still_lists_them(cluster, prefix):
    result = cluster.run("worker", prefix, "topics")
    assert result.exit_code == 1
    assert f"--operation Read --group {prefix}.workers" in result.stdout
    assert "not allowed to describe topic" in result.stderr


def test_forbidden_creation_names_the_topic(cluster, prefix):
    cluster.grant_what_topics_lists(prefix)
    with pytest.raises(TrailcastError, match=f"cannot create topic {prefix}.inbox: .*administrator"):
        ensure_topics(KafkaSettings(**cluster.settings("worker", prefix)))


def test_a_reader_may_not_send_and_a_writer_may_not_tail(cluster, prefix, clicks):
    cluster.grant_what_topics_lists(prefix)
    cluster.run("admin", prefix, "topics", "--create")
    for user, *arguments in (("worker", "send", clicks), ("worker", "tail", "drift")):
        result = cluster.run(user, prefix, *arguments)
        assert result.exit_code == 1
        assert "TopicAuthorizationFailed" in result.stderr


def test_a_client_certificate_with_an_encrypted_key(cluster, prefix):
    settings = KafkaSettings(
        broker=f"127.0.0.1:{cluster.ports['SSL']}",
        prefix=prefix,
        security_protocol="SSL",
        ca_file=cluster.certificate,
        cert_file=cluster.certificate,
        key_file=cluster.folder / "encrypted.pem",
        key_password=KEY_PASSWORD,
    )
    assert ensure_topics(settings) == 6
    with pytest.raises(TrailcastError, match=r"cannot use kafka\.cert_file"):
        ensure_topics(settings.model_copy(update={"key_password": None}))


def test_sasl_without_tls(cluster, prefix):
    address = f"127.0.0.1:{cluster.ports['SASL_PLAINTEXT']}"
    settings = cluster.settings("admin", prefix, broker=address, security_protocol="SASL_PLAINTEXT", ca_file=None)
    assert ensure_topics(KafkaSettings(**settings)) == 2


@pytest.mark.parametrize(
    ("user", "mistake", "message"),
    [
        ("send", {"password": PASSWORD + "!"}, "the PLAIN login of send: check the password"),
        ("worker", {"password": PASSWORD + "!"}, "the SCRAM-SHA-512 login of worker: check the password"),
        ("worker", {"ca_file": None, "connect_timeout_seconds": 3}, "certificate verify failed"),
        ("worker", {"security_protocol": "SASL_PLAINTEXT", "ca_file": None}, "security_protocol SASL_PLAINTEXT"),
    ],
)
def test_a_mistake_gives_one_line_and_no_secret(cluster, caplog, user, mistake, message):
    caplog.set_level(logging.DEBUG)
    with pytest.raises(TrailcastError, match=message) as raised:
        ensure_topics(KafkaSettings(**cluster.settings(user, **mistake)))
    assert "\n" not in str(raised.value)
    assert PASSWORD not in str(raised.value) + caplog.text


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"username": "me", "password": PASSWORD}, "needs security_protocol SASL"),
        ({"security_protocol": "SASL_SSL", "password": PASSWORD}, "needs a username"),
        ({"ca_file": "ca.pem"}, "need security_protocol SSL"),
        ({"broker": f"kafka://me:{PASSWORD}@localhost:9092"}, "expected HOST:PORT"),
    ],
)
def test_settings_that_would_leave_a_connection_unprotected_are_refused(given, message):
    with pytest.raises(TrailcastError, match=message) as raised:
        load_settings(kafka=given)
    assert PASSWORD not in str(raised.value)
