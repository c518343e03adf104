"""Settings, from flags, then `TRAILCAST_*` variables, then one TOML file, then the defaults."""

import tomllib
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from trailcast.config.drift import DriftSettings
from trailcast.config.http import HttpSettings
from trailcast.config.input import InputSettings
from trailcast.config.kafka import KafkaSettings
from trailcast.config.model import ModelSettings, StateSettings
from trailcast.config.worker import WorkerSettings
from trailcast.errors import TrailcastError


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="TRAILCAST_",
        env_nested_delimiter="_",
        env_nested_max_split=1,
        frozen=True,
        hide_input_in_errors=True,
    )

    input: InputSettings = InputSettings()
    model: ModelSettings = ModelSettings()
    drift: DriftSettings = DriftSettings()
    state: StateSettings = StateSettings()
    kafka: KafkaSettings = KafkaSettings()
    worker: WorkerSettings = WorkerSettings()
    http: HttpSettings = HttpSettings()


def load_settings(config: Path | None = None, **flags: dict[str, Any]) -> Settings:
    """Read the settings. Flags come by section, and one that is None was not given.

    >>> load_settings(model={"top": 10, "predictor": None}).model.top
    10
    """
    given = {name: {key: value for key, value in table.items() if value is not None} for name, table in flags.items()}
    try:
        return Settings(**_overlay(_overlay(_read_toml(config), EnvSettingsSource(Settings)()), given))
    except SettingsError as error:
        raise TrailcastError(f"bad TRAILCAST_* variable: {error}") from None
    except ValidationError as error:
        raise TrailcastError("bad setting " + "; ".join(map(_describe, error.errors()))) from None


def _read_toml(path: Path | None) -> dict[str, Any]:
    if path is None:
        return {}
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise TrailcastError(f"cannot read the settings in {path}: {error}") from None


def _overlay(below: Any, above: Any) -> Any:
    if isinstance(below, dict) and isinstance(above, dict):
        return below | {key: _overlay(below.get(key), value) for key, value in above.items()}
    return above


def _describe(error: Any) -> str:
    problem = "there is no such setting" if error["type"] == "extra_forbidden" else error["msg"]
    return f"{'.'.join(map(str, error['loc']))}: {problem.removeprefix('Value error, ')}"
