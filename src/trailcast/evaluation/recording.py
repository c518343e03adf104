"""Runs the real pipeline over a log, and keeps what happened and what was predicted as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trailcast.config import Settings
from trailcast.kernels.arrays import Flags, Floats, Ints, Keys
from trailcast.kernels.keys import keys_of
from trailcast.pipeline.views import contexts_of
from trailcast.schemas.events import Events, context_column
from trailcast.schemas.outputs import Contexts
from trailcast.streams.local import LocalRun

TOP = 10


@dataclass(frozen=True)
class Forecasts:
    """What the pipeline predicted after each accepted event."""

    next: Keys
    probabilities: Floats
    intent: Floats


@dataclass(frozen=True)
class Log:
    """The accepted events, in the sessions that the pipeline gave them."""

    session: Ints
    """Each event's session. Sessions are numbered in the order in which they began."""
    time: Ints
    action: Keys
    behaviour: Ints
    navigation: Flags
    explicit: Keys
    """A column for each explicit context."""
    names: dict[int, str]
    """The name behind the key of each action and each explicit category."""

    @cached_property
    def sessions(self) -> int:
        return int(self.session.max()) + 1

    @cached_property
    def actions(self) -> int:
        return len(np.unique(self.action[self.navigation]))

    @cached_property
    def steps(self) -> Ints:
        """The rows of the events that are steps in a path, grouped by session."""
        rows = np.flatnonzero(self.navigation)
        return rows[np.argsort(self.session[rows], kind="stable")]

    @cached_property
    def next_action(self) -> Keys:
        """For each event, the action of its session's next step. It is 0 for a last step, and for a non-step."""
        following, (here, there) = np.zeros_like(self.action), (self.steps[:-1], self.steps[1:])
        following[here] = self.action[there] * (self.session[here] == self.session[there])
        return following

    def comes_later(self, flagged: Flags) -> Flags:
        """For each event, whether a later one of its session is flagged."""
        last = np.full(self.sessions, -1)
        np.maximum.at(last, self.session[flagged], np.flatnonzero(flagged))
        return np.asarray(last[self.session] > np.arange(len(flagged)))


@dataclass(frozen=True)
class Recording:
    rows: Ints
    """The indices of the events that were accepted."""
    session: Keys
    forecasts: Forecasts
    contexts: Contexts


def with_model(settings: Settings, **changes: str | int) -> Settings:
    return settings.model_copy(update={"model": settings.model.model_copy(update=changes)})


def record(batches: Sequence[Events], settings: Settings) -> Recording:
    """Run the pipeline over the batches, and keep its predictions. Each is made before the next event is seen."""
    scores, start = [], 0
    with LocalRun(with_model(settings, top=TOP)) as run:
        for events in batches:
            scores += [outputs.from_row(start).arrays for outputs in run.process(events)]
            start += len(events)
        contexts = contexts_of(run.model)
    rows, session, *forecasts = (
        np.concatenate([getattr(part, field) for part in scores])
        for field in ("row", "session", "next", "probabilities", "intent")
    )
    return Recording(rows, session, Forecasts(*forecasts), contexts)


def log_of(batches: Sequence[Events], recording: Recording, settings: Settings) -> Log:
    table = pa.Table.from_batches(batches)

    def column(name: str) -> pa.Array:
        return table[name].combine_chunks().take(recording.rows)

    named = [column("action"), *(column(context_column(name)) for name in settings.input.all_contexts)]
    distinct = pa.concat_arrays([texts.unique().drop_null() for texts in named])
    return Log(
        session=pc.dictionary_encode(recording.session).indices.to_numpy().astype(np.int64),
        time=column("timestamp").to_numpy(),
        action=keys_of(named[0]),
        behaviour=column("behaviour").to_numpy(),
        navigation=column("navigation").to_numpy(zero_copy_only=False),
        explicit=np.column_stack([keys_of(texts) for texts in named[1:]]),
        names=dict(zip(keys_of(distinct).tolist(), distinct.to_pylist(), strict=True)),
    )
