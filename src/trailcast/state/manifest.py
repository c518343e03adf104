"""Records the format and settings that a shard's state was made with, so that conflicting ones can be refused."""

from collections.abc import Mapping

import orjson

from trailcast.config import Settings
from trailcast.errors import TrailcastError
from trailcast.state.rows import FORMAT_VERSION, check_version

KEY = b"identity"


def manifest_of(settings: Settings, shard: int, shards: int) -> bytes:
    return orjson.dumps({"format": FORMAT_VERSION, **_fixed_settings(settings), "shards": shards, "shard": shard})


def for_shard(stored: bytes, shard: int, shards: int) -> bytes:
    return orjson.dumps(orjson.loads(stored) | {"shards": shards, "shard": shard})


def format_of(stored: bytes) -> int:
    """Return the manifest's format version, or raise if this release cannot read it."""
    version: int = orjson.loads(stored)["format"]
    check_version(version, "the stored state")
    return version


def check_format(rows: Mapping[bytes, bytes]) -> None:
    if KEY in rows:
        format_of(rows[KEY])


def check_settings(stored: bytes, settings: Settings) -> None:
    check_manifest(stored, orjson.dumps(_fixed_settings(settings)))


def check_manifest(stored: bytes, wanted: bytes) -> None:
    format_of(stored)
    before, now = orjson.loads(stored), orjson.loads(wanted)
    for name, value in now.items():
        if name != "format" and before[name] != value:
            raise TrailcastError(
                f"the stored state was made with {name} = {before[name]!r}, not {value!r}: "
                "go back to that, or start anew with another state folder and kafka.prefix"
            )


def _fixed_settings(settings: Settings) -> dict[str, str | None]:
    # The paper's predictors count within one context only. The mixture counts within all.
    context = None if settings.model.predictor == "mixture" else settings.model.context
    return {"model.predictor": settings.model.predictor, "model.context": context}
