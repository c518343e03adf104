"""Writes the pages that are made from the code: `settings.md` and `schemas/`. Run it with `make docs`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from pydantic.fields import FieldInfo

from trailcast.config import Settings
from trailcast.schemas.metrics import Metrics
from trailcast.schemas.outputs import Contexts, DriftAlert, Prediction, Rejected, Session

RECORDS = {
    "predictions": Prediction,
    "sessions": Session,
    "drift": DriftAlert,
    "contexts": Contexts,
    "metrics": Metrics,
    "rejected": Rejected,
}

INTRODUCTION = """# Settings

<!-- Made by docs/generate.py from src/trailcast/config. -->

None is needed to start. A flag outranks a variable, and a variable the TOML file that `--config` or `TRAILCAST_CONFIG`
names. `top` under `[model]` is `TRAILCAST_MODEL_TOP`; in a variable, a list or a table is written as JSON.

```toml
[model]
top = 10
goals = ["buy", "newsletter"]

[kafka]
inputs = ["web", "app"]
```

[operations.md](operations.md#changing-settings) says which may change on existing state.
"""


def pages() -> dict[str, str]:
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    schemas = {f"schemas/{topic}.json": dialect | msgspec.json.schema(record) for topic, record in RECORDS.items()}
    return {
        "settings.md": "\n".join([INTRODUCTION, *_settings()]),
        **{name: json.dumps(schema, indent=2) + "\n" for name, schema in schemas.items()},
    }


def _settings() -> Iterator[str]:
    for section, table in Settings.model_fields.items():
        yield f"## `[{section}]`\n\n| Setting | Default | |\n|---|---|---|"
        for name, field in type(table.default).model_fields.items():
            yield f"| `{name}` | {_default(field)} | {' '.join((field.description or '').split())} |"
        yield ""


def _default(field: FieldInfo) -> str:
    value: Any = field.get_default(call_default_factory=True)
    return "" if value in (None, (), {}) else f"`{json.dumps(value)}`"


if __name__ == "__main__":
    for name, text in pages().items():
        path = Path(__file__).parent / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, encoding="utf-8")
