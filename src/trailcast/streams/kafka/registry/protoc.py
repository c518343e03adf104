"""Turns a registry's Protobuf schemas into descriptors. Some registries give them compiled, and others only as text."""

import base64
import subprocess
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.message import DecodeError

from trailcast.errors import TrailcastError
from trailcast.ingest.codecs.datums import SchemaError
from trailcast.ingest.codecs.protobuf import built_in_files

_COMPILE_SECONDS = 30
_SOURCE = "trailcast-source.proto"


def descriptors_of(schemas: Mapping[str, str]) -> list[FileDescriptorProto]:
    """Return the built-in files, and then these, which are given by name and each after its imports."""
    files = dict(built_in_files())
    for name, schema in schemas.items():
        if name not in files:
            files[name] = _deserialized(schema) or _compiled(schema, files.values())
            files[name].name = name
    return list(files.values())


def _deserialized(schema: str) -> FileDescriptorProto | None:
    try:
        return FileDescriptorProto.FromString(base64.b64decode(schema, validate=True))
    except (ValueError, DecodeError):
        return None


def _compiled(source: str, imports: Iterable[FileDescriptorProto]) -> FileDescriptorProto:
    """Run protoc in a process of its own, since it prints its errors, and may abort."""
    command = [sys.executable, "-m", "grpc_tools.protoc", "-I.", "--descriptor_set_in=in", "-oout", _SOURCE]
    try:
        with TemporaryDirectory(prefix="trailcast-") as folder:
            Path(folder, _SOURCE).write_text(source, encoding="utf-8")
            Path(folder, "in").write_bytes(FileDescriptorSet(file=imports).SerializeToString())
            result = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=_COMPILE_SECONDS)
            if result.returncode == 0:
                return FileDescriptorSet.FromString(Path(folder, "out").read_bytes()).file[0]
    except (OSError, subprocess.TimeoutExpired) as error:
        raise TrailcastError(f"cannot run protoc on a schema: {error}") from None
    # Only a complaint about the source is the schema's fault. After any other failure, its records must wait.
    if complaints := [line for line in result.stderr.splitlines() if line.startswith(f"{_SOURCE}:")]:
        raise SchemaError(f"it is not a valid Protobuf schema ({complaints[0].removeprefix(f'{_SOURCE}:').strip()})")
    raise TrailcastError(f"protoc ended with status {result.returncode}: {result.stderr.strip()[-200:]}")
