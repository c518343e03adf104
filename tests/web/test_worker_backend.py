"""Two real workers on a real broker."""

import signal

import pytest

from tests.web_support import TOKEN, bearer, get
from tests.worker_support import Deployment, wait_until

USERS = [f"user-{number}" for number in range(12)]


def ask(worker, path, **query):
    return get(worker.port, path, bearer(), **query)


def holds(worker, name):
    return ask(worker, "/api/worker/user", id=name).json["visitor"] is not None


@pytest.fixture(scope="module")
def workers(broker, tmp_path_factory):
    """Each user takes a path of their own, and has a twin who does the same on a device."""
    settings = {"kafka_shards": 2, "http_token": TOKEN}
    with Deployment(broker.address, "web", tmp_path_factory.mktemp("web"), **settings) as deployment:
        deployment.create_topic(deployment.clicks, 2)
        workers = [deployment.start(name) for name in ("one", "two")]

        def shards(worker):
            return worker.is_ready() and len(ask(worker, "/api/worker/status").json["shards"])

        wait_until(lambda: list(map(shards, workers)) == [1, 1], "a shard each")
        events = [{"user_id": user, "action": action} for user in USERS for action in ("home", f"page of {user}")]
        twins = [
            each | {"user_id": f"twin-{each['user_id']}", "anonymous_id": f"device-{each['user_id']}"}
            for each in events
        ]
        deployment.produce(events)
        deployment.produce(twins, key="anonymous_id")
        deployment.read("predictions", 2 * len(events))
        wait_until(lambda: all(ask(workers[0], "/api/user", id=f"twin-{user}").status == 200 for user in USERS))
        yield workers


def test_each_answers_for_the_others_users(workers):
    for worker in workers:
        for prefix in ("", "device-", "twin-"):
            assert sum(holds(worker, prefix + user) for user in USERS) < len(USERS)
            for user in USERS:
                found = ask(worker, "/api/user", id=prefix + user, history="true").json
                assert found["path"] == ["home", f"page of {user}"]
                assert len(found["earlier_interests"]) == 1
        assert ask(worker, "/api/user", id="stranger").status == 404


def test_each_shows_the_whole_deployment(workers):
    def predictions(worker):
        everyone = ask(worker, "/api/status").json["workers"]
        return sum(shard["totals"]["predictions"] for each in everyone for shard in each["shards"])

    for worker in workers:
        wait_until(lambda worker=worker: predictions(worker) == 4 * len(USERS), "both workers' totals")
        assert ask(worker, "/api/predict", action="home").json["next"]
        assert [get(worker.port, path).status for path in ("/", "/readyz", "/metrics")] == [200, 200, 401]


def test_a_silent_workers_user_is_not_called_a_stranger(workers):
    asked, silent = workers
    own, others = (next(user for user in USERS if holds(worker, user)) for worker in workers)

    silent.process.send_signal(signal.SIGSTOP)
    reply = ask(asked, "/api/user", id=others)

    assert reply.status == 503
    assert str(silent.port) in reply.json["error"]
    assert ask(asked, "/api/user", id=own).status == 200
