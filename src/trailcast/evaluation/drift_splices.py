"""Plants known changes in a log: some visitors' last events become someone else's."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trailcast.kernels.arrays import Flags, Ints
from trailcast.models.drift import content
from trailcast.schemas.events import Events

# Watching more events gives a detector longer to notice a change, but fewer visitors have enough history.
WATCHED_EVENTS = 20
FEWEST_VISITORS = 40
_WARM_UP_SHARE = 1 / 3
_SWAPPED = (
    "action",
    "topic",
    "behaviour",
    "navigation",
    "from_url",
    "item",
    "url",
    "page_type",
    "view",
    "site",
    "value",
    "removes",
    "product_ids",
)


@dataclass(frozen=True)
class SplicedLog:
    events: Events
    watched: Ints
    """A row for each watched visitor: the indices of their last events."""
    spliced: Flags
    """For each watched visitor: whether those events are someone else's."""


def splice(events: Events, min_steps: int, seed: int) -> SplicedLog | None:
    """Cut long histories at random points, and replace the last events of half of them with another visitor's.

    Times are kept, and the earliest visitors are left whole for the detectors to learn from. Return None if too few
    visitors have a long history.
    """
    random = np.random.default_rng(seed)
    histories = _long_histories(events, min_steps)
    histories = histories[int(_WARM_UP_SHARE * len(histories)) :]
    if len(histories) < FEWEST_VISITORS:
        return None
    source, kept = np.arange(len(events)), np.ones(len(events), np.bool_)
    watched = np.empty((len(histories), WATCHED_EVENTS), np.int64)
    for index, (rows, earliest_cut) in enumerate(histories):
        end = random.integers(earliest_cut + WATCHED_EVENTS, len(rows) + 1)
        watched[index], kept[rows[end:]] = rows[end - WATCHED_EVENTS : end], False
    spliced = random.permutation(len(histories)) % 2 == 1
    donors = (np.arange(len(histories)) + random.integers(1, len(histories), len(histories))) % len(histories)
    source[watched[spliced]] = watched[donors[spliced]]
    columns = [events[name].take(source) if name in _SWAPPED else events[name] for name in events.schema.names]
    changed = pa.RecordBatch.from_arrays(columns, schema=events.schema).filter(kept)
    return SplicedLog(changed, (np.cumsum(kept) - 1)[watched], spliced)


def _shows_interest(events: Events) -> Flags:
    """Flag the events that have what the site's interests are made of. The detectors pass over the others."""
    has_topic = pc.not_equal(events["topic"], events["action"]).to_numpy(zero_copy_only=False)
    has_item = events["item"].is_valid().to_numpy(zero_copy_only=False)
    kind = content.kind_of(len(events), int((has_topic | has_item).sum()), int(has_topic.sum()), content.UNKNOWN)
    flags: dict[int, Flags] = {content.TOPICS: has_topic, content.ITEMS: has_item}
    return flags.get(kind, np.ones(len(events), np.bool_))


def _long_histories(events: Events, min_steps: int) -> list[tuple[Ints, int]]:
    """List the visitors who have enough events, in order of their first. Each entry holds the visitor's rows, and
    how many of those it takes to make `min_steps` steps."""
    visitors = events["visitor"].dictionary_encode().indices.to_numpy()
    is_step = events["navigation"].to_numpy(zero_copy_only=False) & _shows_interest(events)
    long = np.flatnonzero(np.bincount(visitors)[visitors] >= min_steps + WATCHED_EVENTS)
    long = long[np.argsort(visitors[long], kind="stable")]
    histories = [
        (rows, int(np.searchsorted(np.cumsum(is_step[rows]), min_steps)) + 1)
        for rows in np.split(long, np.flatnonzero(np.diff(visitors[long])) + 1)
    ]
    return [(rows, cut) for rows, cut in histories if cut + WATCHED_EVENTS <= len(rows)]
