import json
import re
from pathlib import Path

import jsonschema
import orjson
import pytest

from docs.generate import pages
from trailcast.config import Settings
from trailcast.pipeline import views
from trailcast.schemas.outputs import to_json
from trailcast.simulator import Shop
from trailcast.streams.local import LocalRun
from trailcast.streams.replay import replay

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def test_the_generated_pages_are_up_to_date():
    stale = [name for name, text in pages().items() if (ROOT / "docs" / name).read_text(encoding="utf-8") != text]
    assert not stale, "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text(encoding="utf-8")):
        name, _, anchor = target.partition("#")
        file = page.parent / name if name else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings}, target


def test_outputs_follow_their_published_schemas(tmp_path):
    events = Shop(seed=0, users=60, visits=12, change_share=1).table().to_pylist()
    (tmp_path / "events.jsonl").write_bytes(b"\n".join([*map(orjson.dumps, events), b"{broken"]))
    replay([tmp_path / "events.jsonl"], tmp_path, Settings(), tmp_path / "state")
    records = {
        name: (tmp_path / f"{name}.jsonl").read_bytes().splitlines()
        for name in ("predictions", "sessions", "drift", "rejected")
    }
    with LocalRun(Settings(), tmp_path / "state") as run:
        records["contexts"] = [to_json(views.contexts_of(run.model))]
    for topic, lines in records.items():
        validator = jsonschema.Draft202012Validator(json.loads((ROOT / f"docs/schemas/{topic}.json").read_text()))
        assert lines, topic
        for line in lines[:200] + lines[-200:]:
            validator.validate(json.loads(line))
