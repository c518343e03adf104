"""Starts and stops a real schema registry, Apicurio, for the benchmarks and the tests. Maven fetches it once."""

import fcntl
import subprocess
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.request import urlopen

import platformdirs

from benchmarks.broker import free_port
from benchmarks.processes import BenchmarkError, Service, wait_until

APICURIO_VERSION = "2.3.1.Final"
JAVA = ["java", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"]


def fetch_apicurio() -> Path:
    """Return its jar."""
    home = platformdirs.user_cache_path("trailcast", ensure_exists=True) / f"apicurio-{APICURIO_VERSION}"
    with (home.parent / "apicurio.lock").open("w") as lock, tempfile.TemporaryDirectory(dir=home.parent) as folder:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not home.exists():
            artifact = f"io.apicurio:apicurio-registry-app:{APICURIO_VERSION}:tar.gz:all"
            command = ["mvn", "-q", "-B", "dependency:copy", f"-Dartifact={artifact}", f"-DoutputDirectory={folder}"]
            if (result := subprocess.run(command, cwd=folder, capture_output=True, text=True)).returncode != 0:
                raise BenchmarkError(f"cannot fetch Apicurio: {result.stdout[:500]}")
            with tarfile.open(next(Path(folder).glob("*.tar.gz"))) as archive:
                archive.extractall(unpacked := Path(folder, "unpacked"))
            unpacked.rename(home)
    return next(home.glob("*-runner.jar"))


@contextmanager
def apicurio(folder: Path) -> Iterator[str]:
    """Yield the URL of its Confluent-compatible API. It keeps its schemas in memory."""
    port = free_port()
    command = [*JAVA, "-Dquarkus.http.host=127.0.0.1", f"-Dquarkus.http.port={port}", "-jar", fetch_apicurio()]
    url = f"http://127.0.0.1:{port}/apis/ccompat/v6"
    with Service(command, folder / "apicurio.log") as service:
        wait_until(lambda: _answers(f"{url}/subjects"), "the schema registry", service, pause=0.2)
        yield url


def _answers(url: str) -> bool:
    try:
        with urlopen(url, timeout=10):
            return True
    except OSError:
        return False
