import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.worker_support import Deployment, wait_until
from trailcast.simulator import Shop

EXAMPLES = Path(__file__).parent.parent / "examples"


def run(example, *arguments):
    return subprocess.run(
        [sys.executable, EXAMPLES / example, *arguments], check=True, stdout=subprocess.PIPE, text=True
    ).stdout


@contextmanager
def running(example, *arguments):
    with subprocess.Popen(
        [sys.executable, EXAMPLES / example, *arguments], stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process.stdout
        finally:
            process.kill()


@pytest.fixture(scope="module")
def deployment(broker, tmp_path_factory):
    with Deployment(broker.address, "examples", tmp_path_factory.mktemp("examples"), kafka_shards=1) as deployment:
        deployment.create_topic(deployment.clicks, 1)
        deployment.produce(Shop(users=60, visits=12, actions=32, change_share=1).table().to_pylist())
        deployment.start().ready()
        yield deployment


def test_the_producers_visit_is_predicted(deployment):
    run("producer.py", deployment.address, deployment.clicks)

    def visit():
        return [each["action"] for each in deployment.read("predictions") if each["user_id"] == "ada"]

    wait_until(lambda: len(visit()) == 4)
    assert visit() == ["home", "search", "product/books/1", "cart"]


def test_prefetch_picks_a_likely_page(deployment):
    with running("prefetch.py", deployment.address, "examples.predictions") as lines:
        action, user, percent = re.fullmatch(r"prefetch (\S+) for (\S+) \((\d+)%\)\n", next(lines)).groups()

    predictions = (each for each in deployment.read("predictions", 1) if each["user_id"] == user)
    assert action in {option["action"] for each in predictions for option in each["next"]}
    assert int(percent) >= 30


def test_campaigns_offer_a_new_interest(deployment):
    with running("campaigns.py", deployment.address, "examples.drift") as lines:
        topic, user, event = re.fullmatch(r"offer (\S+) to (\S+) \(event (\S+)\)\n", next(lines)).groups()

    (alert,) = wait_until(lambda: [each for each in deployment.read("drift") if each["event_id"] == event])
    assert alert["user_id"] == user
    assert topic in {each["topic"] for each in alert["after"]} - {each["topic"] for each in alert["before"]}


def test_abandoned_carts_get_a_reminder(deployment):
    with running("abandoned_carts.py", deployment.address, "examples.sessions") as lines:
        user, session = re.fullmatch(r"remind (\S+) of .* \((\S+)\)\n", next(lines)).groups()

    (record,) = wait_until(lambda: [each for each in deployment.read("sessions") if each["session_id"] == session])
    assert (record["user_id"], record["abandoned"]) == (user, True)


def test_the_python_api_learns_the_experts_path():
    lines = run("python_api.py").splitlines()

    assert any(line.startswith("after filters: compare") for line in lines)
    assert re.fullmatch(r"u7 likes \S+, \S+, \S+", lines[-1])
