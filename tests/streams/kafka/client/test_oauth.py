"""A broker that takes OAuth tokens only, and ends each session when its token expires."""

import base64
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

import pytest

from tests.kafka_support import Broker, free_port
from tests.worker_support import Deployment, ids_of, shop_clicks, transitions_of
from trailcast.config import load_settings
from trailcast.config.kafka import KafkaSettings
from trailcast.errors import TrailcastError
from trailcast.streams.kafka.admin.topics import ensure_topics
from trailcast.streams.kafka.client.tokens import TokenSource

LIFETIME_SECONDS = 6
SECRET = "correct horse:battery"


def signed_token(lifetime=LIFETIME_SECONDS):
    """As AWS's signer answers: a token, and its expiry in milliseconds. Kafka's default validator wants it unsigned."""
    claims = {"sub": "trailcast", "iat": int(time.time()) - 60, "exp": int(time.time()) + int(lifetime)}
    parts = [
        base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") for part in ({"alg": "none"}, claims)
    ]
    return ".".join([*parts, ""]), claims["exp"] * 1000


class IdentityProvider(BaseHTTPRequestHandler):
    def do_POST(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        login = base64.b64decode(self.headers["Authorization"].removeprefix("Basic "))
        is_known = login == b"shop:correct+horse%3Abattery" and self.server.is_up
        self.send_response(
            200 if is_known and form == {"grant_type": ["client_credentials"], "scope": ["kafka"]} else 401
        )
        self.end_headers()
        self.wfile.write(json.dumps({"access_token": signed_token()[0], "expires_in": LIFETIME_SECONDS - 1}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def provider():
    with ThreadingHTTPServer(("127.0.0.1", 0), IdentityProvider) as server:
        server.is_up = True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def secured(kafka_installed, tmp_path_factory):
    """The broker, and the settings for its listener that wants tokens. The tests' own clients use an open one."""
    broker, ports = (
        Broker(tmp_path_factory.mktemp("oauth")),
        {name: free_port() for name in ("OAUTH", "BROKER", "CONTROLLER")},
    )
    ports["CLIENT"] = broker.port
    module = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule"
    broker.properties = {
        "listeners": ",".join(f"{name}://127.0.0.1:{port}" for name, port in ports.items()),
        "listener.security.protocol.map": "OAUTH:SASL_PLAINTEXT,CLIENT:PLAINTEXT,BROKER:PLAINTEXT,CONTROLLER:PLAINTEXT",
        "controller.quorum.voters": f"1@127.0.0.1:{ports['CONTROLLER']}",
        "sasl.enabled.mechanisms": "OAUTHBEARER",
        "listener.name.oauth.oauthbearer.sasl.jaas.config": f'{module} required unsecuredLoginStringClaim_sub="kafka";',
        "connections.max.reauth.ms": 3_600_000,
    }
    with broker:
        yield (
            broker,
            {
                "broker": f"127.0.0.1:{ports['OAUTH']}",
                "security_protocol": "SASL_PLAINTEXT",
                "sasl_mechanism": "OAUTHBEARER",
            },
        )


def client_credentials(provider, secret=SECRET):
    url = f"http://127.0.0.1:{provider.server_port}/token"
    return {
        "oauth_token_url": url,
        "oauth_client_id": "shop",
        "oauth_client_secret": secret,
        "oauth_parameters": {"scope": "kafka"},
    }


def test_every_client_works_through_several_tokens(secured, provider, prefix, tmp_path):
    (broker, login), clicks = secured, shop_clicks(1200)
    settings = login | client_credentials(provider) | {"oauth_parameters": '{"scope": "kafka"}', "shards": 2}
    with Deployment(
        broker.address, prefix, tmp_path, **{f"kafka_{name}": value for name, value in settings.items()}
    ) as deployment:
        worker = deployment.start(worker_log_level="debug").ready()
        for start in range(0, len(clicks), 400):
            (file := tmp_path / "clicks.jsonl").write_text("\n".join(map(json.dumps, clicks[start : start + 400])))
            assert deployment.run("send", file).returncode == 0
            deployment.read("predictions", start + 400)
            time.sleep(LIFETIME_SECONDS)
        assert deployment.printed_counts("--broker", login["broker"]) == transitions_of(clicks)
        assert ids_of(
            map(json.loads, deployment.run("tail", "predictions", "--until-end").stdout.splitlines())
        ) == ids_of(clicks)
        assert deployment.read("metrics", 1)[-1]["timestamp"] > (time.time() - 2 * LIFETIME_SECONDS) * 1000
        assert (worker.metric("trailcast_rebuilds_total"), len(worker.logged("assigned"))) == (0, 1)
        worker.stop()
    assert SECRET not in worker.log.read_text()
    assert signed_token()[0].partition(".")[0] not in worker.log.read_text()


def test_a_function_may_give_the_tokens(secured, prefix):
    login = secured[1] | {"prefix": prefix, "oauth_token_provider": f"{__name__}:signed_token"}
    assert ensure_topics(KafkaSettings(**login)) == 6
    with pytest.raises(TrailcastError, match="refused the OAuth token"):
        ensure_topics(KafkaSettings(**login | {"oauth_token_provider": f"{__name__}:forged_token"}))


def forged_token():
    return "not.a.token", time.time() + 60


def test_a_wrong_secret_names_the_endpoint_and_not_the_secret(secured, provider):
    with pytest.raises(TrailcastError, match=r"cannot get an OAuth token from http://127.*401") as raised:
        ensure_topics(KafkaSettings(**secured[1], **client_credentials(provider, "not-this-one")))
    assert "not-this-one" not in str(raised.value)


def test_a_token_serves_until_it_expires_while_the_provider_is_down(provider, monkeypatch):
    settings = KafkaSettings(security_protocol="SASL_SSL", sasl_mechanism="OAUTHBEARER", **client_credentials(provider))
    tokens = TokenSource(settings)
    first, provider.is_up = tokens.current(), False
    monkeypatch.setattr(time, "time", lambda: first.expiry - 0.5)
    assert tokens.current() == first
    monkeypatch.setattr(time, "time", lambda: first.expiry)
    with pytest.raises(TrailcastError):
        tokens.current()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"sasl_mechanism": "OAUTHBEARER"}, "needs either"),
        ({"username": "me", "password": SECRET, "oauth_client_id": "shop"}, "need sasl_mechanism OAUTHBEARER"),
        (
            {
                "sasl_mechanism": "OAUTHBEARER",
                "oauth_token_url": "http://login.example",
                "oauth_client_id": "shop",
                "oauth_client_secret": SECRET,
            },
            "must be https",
        ),
    ],
)
def test_settings_that_cannot_work_or_would_expose_the_secret_are_refused(given, message):
    with pytest.raises(TrailcastError, match=message) as raised:
        load_settings(kafka={"security_protocol": "SASL_SSL"} | given)
    assert SECRET not in str(raised.value)
