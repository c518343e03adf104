"""Places each event in its visitor's session, by the rules of the other modules in this package."""

import numpy as np

from trailcast.kernels.arrays import Ints, Record, Records, words_of
from trailcast.kernels.compiling import compiled, inner
from trailcast.kernels.keys import combine
from trailcast.models.contexts.alignment import Aligners, align_contexts
from trailcast.models.markov.counts import CHANGE
from trailcast.models.trail import TRAIL, Steps, show_behaviour, visitor_bit
from trailcast.sessions.batches import (
    DUPLICATE,
    FORGOTTEN,
    HOUR,
    IN_ORDER,
    KEPT,
    LATE,
    REPAIRS,
    Arrivals,
    Placed,
    SessionRules,
)
from trailcast.sessions.boundaries import enter_session
from trailcast.sessions.clock import advance
from trailcast.sessions.duplicates import fingerprint_of, is_duplicate, remember
from trailcast.sessions.identity import expire, is_forgotten
from trailcast.sessions.order import MAX_REPAIRS, believed_time, fit_straggler
from trailcast.sessions.page_views import read_view
from trailcast.sessions.visitor import take_step

FULL_WEIGHT_STEPS = 64
"""The steps without a long silence that are learned at full weight.

Later ones weigh less and less, and add up to at most as many again. A lower limit bounds a bot's influence more
tightly, and discounts more of a long, real visit.
"""


def place(visitors: Records, arrivals: Arrivals, aligners: Aligners, rules: SessionRules) -> Placed:
    """Place a batch of events, and update the `visit` and `trail` sections of the whole rows in `visitors`."""
    size = len(arrivals.slot)
    trails = np.empty((2, size), TRAIL)
    steps = Steps.of(trails[0], trails[1], moved=False)
    row, time, session, clock, started, position, dispositions = np.empty((7, size), np.int64)
    pause, teaches = np.empty(size, np.float32), np.empty(size, np.bool_)
    repairs, tallies = np.empty(MAX_REPAIRS * size, CHANGE), np.zeros(2, np.int64)
    placed = Placed(row, time, session, clock, started, pause, position, teaches, steps, repairs, dispositions, tallies)
    _place_all(visitors, words_of(visitors), arrivals, aligners, rules, placed)
    placed = placed._replace(repairs=repairs[: tallies[REPAIRS]])
    return placed if tallies[KEPT] == size else _first(placed, tallies[KEPT])


def _first(placed: Placed, count: int) -> Placed:
    names = ("row", "time", "session", "clock", "started", "pause", "position", "teaches")
    columns = {name: getattr(placed, name)[:count] for name in names}
    return placed._replace(steps=placed.steps.part(slice(count)), **columns)


@compiled
def _place_all(
    visitors: Records, words: Ints, arrivals: Arrivals, aligners: Aligners, rules: SessionRules, placed: Placed
) -> None:
    for row, slot in enumerate(arrivals.slot):
        clock, visit = rules.clocks[arrivals.shard[row]], visitors[slot].visit
        if is_forgotten(rules.forgotten, arrivals, row):
            placed.dispositions[row] = FORGOTTEN
            continue
        if visit.events > 0 and min(clock.time, rules.now) - visit.last_time > rules.lifetime:
            expire(visit, words[slot])
        fingerprint = fingerprint_of(arrivals, row)
        if is_duplicate(visit, fingerprint):
            placed.dispositions[row] = DUPLICATE
            continue
        event = placed.tallies[KEPT]
        placed.tallies[KEPT] += 1
        placed.row[event] = row
        placed.time[event] = believed_time(visit, arrivals.time[row], clock.time, rules.now)
        advance(clock, arrivals.visitor[row], placed.time[event])
        placed.clock[event] = clock.time
        is_late = not _place(visit, visitors[slot].trail, arrivals, aligners, rules, placed, event)
        placed.dispositions[row] = LATE if is_late else IN_ORDER
        remember(visit, fingerprint, is_late)


@inner
def _place(
    visit: Record,
    trail: Record,
    arrivals: Arrivals,
    aligners: Aligners,
    rules: SessionRules,
    placed: Placed,
    event: int,
) -> bool:
    """Place one event. Returns False if it is late: it is then answered from the session as it stands."""
    row, time, steps = placed.row[event], placed.time[event], placed.steps
    in_order = enter_session(
        visit, trail, arrivals.named[row], time, arrivals.sequence[row], placed.clock[event], rules
    )
    placed.session[event] = combine(arrivals.visitor[row] ^ visit.guest, visit.started)
    placed.started[event], placed.position[event], placed.teaches[event] = visit.started, trail.length, in_order
    placed.pause[event] = max(time - visit.last_time, 0) / 1000 if trail.behaviours else -1
    if arrivals.view_bits[row] or arrivals.item[row] or arrivals.page[row]:
        read_view(visit, trail, arrivals, row, in_order, rules)
    steps.before[event], steps.hour[event] = trail, placed.clock[event] // HOUR
    if in_order:
        trail.site = arrivals.site[row] or trail.site
        visit.streak *= time - visit.last_time <= rules.gap
        visit.last_time = time
        show_behaviour(trail, arrivals.behaviour[row])
        if arrivals.navigation[row]:
            visit.streak += 1
            take_step(visit, trail, arrivals, row, time)
            align_contexts(aligners, trail, placed.session[event], arrivals.explicit[:, row])
            is_url = arrivals.from_url[row] or arrivals.action[row] == arrivals.page_type[row]
            steps.moved[event], steps.visitor_bit[event] = True, visitor_bit(arrivals.visitor[row]) if is_url else -1
        steps.weight[event] = min(FULL_WEIGHT_STEPS / max(visit.streak, 1), 1) ** 2
    is_straggler = not in_order and fit_straggler(visit, trail, arrivals, placed, event)
    steps.after[event] = trail
    return in_order or is_straggler
