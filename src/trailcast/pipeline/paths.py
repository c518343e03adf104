"""Turns a typed path into the trails of visitors who might have taken it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from trailcast.kernels.arrays import Keys, Records
from trailcast.kernels.compiling import compiled, inner
from trailcast.kernels.keys import combine, keys_of
from trailcast.models.circumstances import SAMPLE_SIZE, draw_behaviour, draw_topic
from trailcast.models.contexts.alignment import Aligners, align_contexts
from trailcast.models.markov.counts import Counts
from trailcast.models.names import Names, entry_of
from trailcast.models.trail import TRAIL, begin_session, extend, show_behaviour
from trailcast.pipeline.model import Model


class TypedPath(NamedTuple):
    actions: Keys
    topics: Keys
    """Each step's topic where `input.topics` gives one, and otherwise 0."""


def read_path(model: Model, steps: Sequence[str]) -> tuple[TypedPath, list[str]]:
    """Read each step as an action's name or else as a URL. Also returns the steps that the model knows as neither."""
    readings = pa.array([reading for step in steps for reading in model.step_reader.readings(step)], pa.string())
    as_names, as_urls = keys_of(readings).reshape(-1, 2, 2).transpose(1, 2, 0)
    is_name, is_url = model.site.names.are_actions(as_names[0]), model.site.names.are_actions(as_urls[0])
    unknown = dict.fromkeys(step for step, is_known in zip(steps, is_name | is_url, strict=True) if not is_known)
    return TypedPath(*np.ascontiguousarray(np.where(is_url & ~is_name, as_urls, as_names))), list(unknown)


def trails_of(model: Model, path: TypedPath) -> Records:
    """Simulate new visitors who took the path, with topics, behaviours, pauses and contexts drawn from the site's."""
    trails, counts = np.zeros(SAMPLE_SIZE, TRAIL), model.site.counts.with_room_for(0)
    _walk(trails, path, model.circumstances.sampled, counts, model.site.names.arrays, model.aligners)
    return trails


@compiled
def _walk(trails: Records, path: TypedPath, sampled: Records, counts: Counts, names: Names, aligners: Aligners) -> None:
    for visitor in range(len(trails)):
        trail = trails[visitor]
        begin_session(trail)
        for step, action in enumerate(path.actions):
            usual_topic = entry_of(names, action).topic or action
            topic = path.topics[step] or draw_topic(counts, action, usual_topic, trail, _quantile(visitor, 2 * step))
            trail.pause = sampled[visitor].pause if step else -1
            trail.behaviour = draw_behaviour(counts, action, _quantile(visitor, 2 * step + 1))
            show_behaviour(trail, trail.behaviour)
            extend(trail, action, topic)
            align_contexts(aligners, trail, 0, sampled[visitor].explicit)


@inner
def _quantile(visitor: int, draw: int) -> float:
    """Latin hypercube sampling: in each draw the visitors take evenly spaced quantiles, in another order each time."""
    shuffle = combine(np.int64(draw), SAMPLE_SIZE)  # odd, so that multiplying by it permutes them
    return float(((visitor * shuffle + (shuffle >> 32)) % SAMPLE_SIZE + 0.5) / SAMPLE_SIZE)
