"""The least that a replay can do: read each event of a file, and write a record of a prediction's size."""

import json
import sys
from pathlib import Path

import orjson


def main(source: str, sink: str, like: dict) -> None:
    with Path(source).open("rb") as lines, Path(sink).open("wb") as output:
        for line in lines:
            event = orjson.loads(line)
            like["user_id"], like["action"] = event.get("user_id"), event.get("action")
            output.write(orjson.dumps(like, option=orjson.OPT_APPEND_NEWLINE))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
