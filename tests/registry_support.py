"""Schema registries for tests: a real Apicurio, and a local server for what that lacks, such as logins and outages."""

import json
import os
import re
import subprocess
import sys
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO
from urllib.parse import parse_qs, unquote, urlsplit

import fastavro
import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.protobuf.message_factory import GetMessages

from benchmarks.processes import BenchmarkError
from benchmarks.registry import apicurio, fetch_apicurio


def record_schema(name="Click", **fields):
    return {"type": "record", "name": name, "fields": [{"name": key, "type": kind} for key, kind in fields.items()]}


CLICK = record_schema(user_id="string", action="string")


def avro_bytes(schema, datum):
    fastavro.schemaless_writer(stream := BytesIO(), schema, datum)
    return stream.getvalue()


def framed(schema_id, payload):
    return b"\0" + schema_id.to_bytes(4) + payload


def compile_protos(folder, **sources):
    """Return the descriptors of these files and of their imports, and their messages' classes by name."""
    for name, source in sources.items():
        (folder / f"{name}.proto").write_text(source)
    protoc = [sys.executable, "-m", "grpc_tools.protoc", "-I.", "--include_imports", "-oset"]
    subprocess.run([*protoc, *(f"{name}.proto" for name in sources)], cwd=folder, check=True)
    files = list(FileDescriptorSet.FromString((folder / "set").read_bytes()).file)
    return files, GetMessages(files)


@pytest.fixture(scope="session")
def real_registry(tmp_path_factory):
    try:
        fetch_apicurio()
    except (BenchmarkError, OSError) as error:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up(f"NOT TESTED AGAINST A REAL REGISTRY: {error}")
    with apicurio(tmp_path_factory.mktemp("registry")) as url:
        yield url


@pytest.fixture
def registry():
    with LocalRegistry() as running:
        yield running


class LocalRegistry(ThreadingHTTPServer):
    """Follows Confluent's documented API, for the requests that its serializers and trailcast make."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' * bool(tls)}://127.0.0.1:{self.server_port}"
        self.schemas, self.requests = [], []
        self.authorization = self.failure = None
        """The header that a request must have, and the status to give every request."""

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01]).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def add(self, schema, subject="clicks-value", **fields):
        """Register a schema, and return its id. `serialized` is what to give if that format is asked for."""
        text = schema if isinstance(schema, str) else json.dumps(schema)
        versions = [each for each in self.schemas if each["subject"] == subject]
        if known := next((each for each in versions if each["schema"] == text), None):
            return known["id"]
        place = {"id": len(self.schemas) + 1, "guid": str(uuid.uuid4()), "version": len(versions) + 1}
        self.schemas.append({"schema": text, "subject": subject} | place | fields)
        return place["id"]

    def answer(self, path, format, body):
        if body and (match := re.fullmatch(r"/subjects/([^/]+)(/versions)?", path)):
            return 200, self.schemas[self.add(subject=unquote(match[1]), **body) - 1]
        if match := re.fullmatch(r"/schemas/(id|guid)s/([^/]+)", path):
            wanted, code = {match[1]: match[2]}, 40403
        elif match := re.fullmatch(r"/subjects/([^/]+)/versions/(\d+)", path):
            wanted, code = {"subject": unquote(match[1]), "version": match[2]}, 40402
        else:
            return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}
        for each in self.schemas:
            if all(str(each[key]) == value for key, value in wanted.items()):
                return 200, each | {"schema": each.get(format, each["schema"])}
        return 404, {"error_code": code, "message": "Not found"}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        server.requests.append((url.path, self.headers))
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "null")
        if refusal := server.failure or 401 * (self.headers["Authorization"] != server.authorization):
            status, answer = refusal, {"error_code": refusal, "message": f"No to {self.headers['Authorization']}"}
        else:
            status, answer = server.answer(url.path, parse_qs(url.query).get("format", [""])[0], body)
        self.send_response(status)
        self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    def do_POST(self):
        self.do_GET()

    def log_message(self, *_):
        pass
