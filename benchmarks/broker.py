"""Starts and stops `deploy/local-kafka`, for the benchmarks and the tests."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Self

LOCAL_KAFKA = [sys.executable, str(Path(__file__).parents[1] / "deploy" / "local-kafka")]
START_SECONDS = 180


class KafkaUnavailableError(Exception):
    pass


def fetch_kafka() -> None:
    result = subprocess.run([*LOCAL_KAFKA, "--fetch"], capture_output=True, text=True)
    if result.returncode != 0:
        raise KafkaUnavailableError(result.stderr[-500:].strip())


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


class Broker:
    """One broker on a free port. It keeps that port and its topics across restarts."""

    def __init__(self, data: Path, properties: Mapping[str, object] | None = None, java: str | None = None) -> None:
        self._environment = {"KAFKA_JVM_OPTIONS": java} if java else {}
        self.data = data
        self.properties = properties or {}
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.log = data / "broker.log"

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def start(self) -> None:
        """Return once the broker serves clients."""
        self.data.mkdir(parents=True, exist_ok=True)
        command = [*LOCAL_KAFKA, f"--port={self.port}", f"--data={self.data}"]
        command += [f"--set={name}={value}" for name, value in self.properties.items()]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=self._environment | os.environ)
        deadline = time.monotonic() + START_SECONDS
        while "Kafka Server started" not in self.log.read_text():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise KafkaUnavailableError(f"the broker did not start:\n{self.log.read_text()[-3000:]}")
            time.sleep(0.05)

    def stop(self) -> None:
        self.process.terminate()
        self.process.wait()

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def restart(self) -> None:
        self.stop()
        self.start()
