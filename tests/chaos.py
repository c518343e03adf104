"""The faults of the chaos run. Each is a generator: it strikes, yields while events keep coming, and then repairs."""

import random
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor

from kafka import TopicPartition

from tests.worker_support import ids_of, wait_until

SESSION_SECONDS = 4
FAILOVER_SECONDS = 12
"""By then the cluster has given a silent broker's partitions to the others."""
_TICKS = 20


class Chaos:
    def __init__(self, brokers, deployment, seed):
        self.brokers, self.deployment, self.random = brokers, deployment, random.Random(seed)
        self.workers = {name: deployment.start(name) for name in "abc"}
        self._ended_on_purpose = set()

    # Faults of workers

    def kill(self):
        self._doomed_worker().kill()
        yield

    def wipe(self):
        (worker := self._doomed_worker()).kill()
        shutil.rmtree(worker.state, ignore_errors=True)
        yield

    def leave(self):
        (worker := self._doomed_worker()).process.terminate()
        yield
        worker.process.wait(30)

    def freeze(self):
        (worker := self.workers[self.random.choice("abc")]).process.send_signal(signal.SIGSTOP)
        yield
        time.sleep(SESSION_SECONDS + 1)
        worker.process.send_signal(signal.SIGCONT)

    def refuse_batches(self):
        topic = f"{self.deployment.prefix}.{self.random.choice(['predictions', 'users-changelog', 'model-changelog'])}"
        self.deployment.configure_topic(topic, "max.message.bytes", 300)
        yield
        self.deployment.configure_topic(topic, "max.message.bytes", 1_048_588)

    # Faults of brokers

    def freeze_broker(self, node=None):
        (broker := self.brokers.process(node or self.random.randint(1, 3))).suspend()
        yield
        time.sleep(self.random.uniform(FAILOVER_SECONDS / 2, 2 * FAILOVER_SECONDS))
        broker.resume()

    def freeze_first_broker(self):
        return self.freeze_broker(1)

    def kill_leader(self):
        topic = self.random.choice([self.deployment.clicks, f"{self.deployment.prefix}.model-changelog"])
        (described,) = self.brokers.administer(lambda admin: admin.describe_topics([topic]))
        return self._kill_broker(self.random.choice(described["partitions"])["leader_id"])

    def kill_coordinator(self):
        """That of the workers' group, or of some of their transactions."""
        group = f"{self.deployment.prefix}.workers"
        if self.random.random() < 0.5:
            return self._kill_broker(
                self.deployment.admin.describe_consumer_groups([group])[group].result().coordinator.id
            )
        (described,) = self.brokers.administer(lambda admin: admin.describe_topics(["__transaction_state"]))
        return self._kill_broker(self.random.choice(described["partitions"])["leader_id"])

    def rolling_restart(self):
        for node in (1, 2, 3):
            self.brokers.process(node).terminate()
            if node == 1:
                yield
            self.brokers.start(node)
            self.brokers.wait_until_whole()

    def reassign(self):
        """Drop each partition's leader from its replicas, and later bring it back."""
        own = ("inbox", "predictions", "users-changelog", "model-changelog")
        topics = [self.deployment.clicks, *(f"{self.deployment.prefix}.{name}" for name in own)]
        leaders = {
            TopicPartition(topic["name"], partition["partition_index"]): partition["leader_id"]
            for topic in self.brokers.administer(lambda admin: admin.describe_topics(topics))
            for partition in topic["partitions"]
        }
        others = {
            partition: self.random.sample(sorted({1, 2, 3} - {leader}), 2) for partition, leader in leaders.items()
        }
        self._move(others)
        yield
        self._move({partition: [*nodes, leaders[partition]] for partition, nodes in others.items()})

    # The run

    def run(self, clicks, faults, send):
        """Events keep coming through each fault and its repair. A worker leaves and starts during each broker's."""
        faults = self.random.sample(faults, len(faults))
        size = -(-len(clicks) // len(faults))
        with ThreadPoolExecutor(1) as feeder:
            for index, fault in enumerate(faults):
                if index == 0 or fault not in (Chaos.kill, Chaos.wipe, Chaos.leave) or self.random.random() < 0.6:
                    wait_until(self.are_all_ready, "the workers to be ready")
                seconds = 3 if fault in WORKER_FAULTS else FAILOVER_SECONDS
                feeding = feeder.submit(_feed, clicks[index * size : (index + 1) * size], send, seconds)
                time.sleep(self.random.uniform(0.2, 1.5))
                print(time.strftime("%X"), index, fault.__name__, flush=True)
                for _ in fault(self):
                    time.sleep(self.random.uniform(0.2, 1.5))
                    if fault in BROKER_FAULTS and self.random.random() < 0.7:
                        list(self.random.choice([self.leave, self.kill])())
                        self.are_all_ready()
                feeding.result()
                self.brokers.wait_until_whole()
                self.are_all_ready()

    def are_all_ready(self):
        """Start again those that have exited, as a supervisor would. None may exit of its own accord."""
        for name, worker in self.workers.items():
            if worker.process.poll() is not None:
                log = worker.log.read_text()
                was_refused = "max.message.bytes" in log.rpartition('"message":"started"')[2].partition("Error: ")[2]
                assert worker in self._ended_on_purpose or was_refused, log[-3000:]
                assert "\nTraceback" not in log
                self.workers[name] = self.deployment.start(name)
        return all(worker.get("/readyz")[0] == 200 for worker in self.workers.values())

    def finish(self, clicks, has_alerts=True):
        """Check the predictions and the alerts, once every worker has stopped, and return some totals."""

        def is_done():
            return self.are_all_ready() and self.deployment.total("trailcast_predictions_total") >= len(clicks)

        wait_until(is_done, "all predictions")
        totals = {name: self.deployment.total(f"trailcast_{name}_total") for name in ("alerts", "late_events")}
        assert self.deployment.total("trailcast_predictions_total") == len(clicks)
        for worker in self.workers.values():
            worker.stop()
        assert ids_of(self.deployment.read("predictions", len(clicks))) == ids_of(clicks)
        alerts = ids_of(self.deployment.read("drift", totals["alerts"]))
        assert set(alerts.values()) == {1} or not (has_alerts or alerts)
        assert len(alerts) == totals["alerts"]
        return totals

    def _doomed_worker(self):
        self._ended_on_purpose.add(worker := self.workers[self.random.choice("abc")])
        return worker

    def _kill_broker(self, node):
        self.brokers.process(node).kill()
        yield
        time.sleep(self.random.uniform(0, FAILOVER_SECONDS))
        self.brokers.start(node)

    def _move(self, replicas):
        assert not any(self.brokers.administer(lambda admin: admin.alter_partition_reassignments(replicas)).values())
        wait_until(lambda: not self.brokers.administer(lambda admin: admin.list_partition_reassignments()))


WORKER_FAULTS = [Chaos.kill, Chaos.wipe, Chaos.leave, Chaos.freeze, Chaos.refuse_batches]
BROKER_FAULTS = [
    Chaos.freeze_broker,
    Chaos.freeze_first_broker,
    Chaos.kill_leader,
    Chaos.kill_coordinator,
    Chaos.rolling_restart,
    Chaos.reassign,
]


def _feed(clicks, send, seconds):
    size = -(-len(clicks) // _TICKS)
    for start in range(0, len(clicks), size or 1):
        send(clicks[start : start + size])
        time.sleep(seconds / _TICKS)
