"""The inputs and outputs of placing a batch of events in their sessions."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trailcast.kernels.arrays import Flags, Floats, Ints, Keys, Records
from trailcast.models.catalogue import Listings
from trailcast.models.links import Links
from trailcast.models.trail import Steps

HOUR = 3_600_000

DISPOSITIONS = 4
IN_ORDER, LATE, DUPLICATE, FORGOTTEN = range(DISPOSITIONS)
DROPS = {"duplicate": DUPLICATE, "forgotten": FORGOTTEN}
KEPT, REPAIRS = range(2)


class Arrivals(NamedTuple):
    """A batch of events, with keys in place of text. Placing them may rewrite what `page_views` says it does."""

    shard: Ints
    slot: Ints
    """The index of the visitor's row in memory."""
    visitor: Keys
    user: Keys
    named: Keys
    """The session's id, where the event gives one."""
    event_id: Keys
    time: Ints
    sequence: Ints
    stated_time: Ints
    action: Keys
    topic: Keys
    behaviour: NDArray[np.uint8]
    navigation: Flags
    from_url: Flags
    item: Keys
    page: Keys
    page_type: Keys
    view_bits: NDArray[np.uint8]
    site: Keys
    completes_view: Flags
    """This and the next two are as in `Clicks`, once the events have been placed."""
    shows_interest: Flags
    mistaken_item: Keys
    explicit: Keys
    """A row for each explicit context."""


class SessionRules(NamedTuple):
    gap: int
    lifetime: int
    now: int
    forgotten: Records
    """A table of the ids that were erased from each shard, and when."""
    clocks: Records
    links: Links
    listings: Listings


class Placed(NamedTuple):
    """Where each kept event belongs. Duplicates and the events of forgotten visitors are left out."""

    row: Ints
    time: Ints
    """The event's time, corrected if it was implausibly far ahead."""
    session: Keys
    clock: Ints
    """The time that the shard's stream had reached."""
    started: Ints
    pause: Floats
    position: Ints
    teaches: Flags
    steps: Steps
    repairs: Records
    """Changes to the first-order counts that put a straggler in its place."""
    dispositions: Ints
    """What became of each event, kept or not."""
    tallies: Ints
    """How many events have been `KEPT`, and how many `REPAIRS` made."""
