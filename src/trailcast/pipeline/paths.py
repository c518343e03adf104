"""Turns a typed path into the trails of visitors who might have taken it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from trailcast.config.input import BUY, CART
from trailcast.ingest.cleaning.actions import Readings
from trailcast.kernels.arrays import Flags, Key, Keys, Record, Records
from trailcast.kernels.compiling import compiled, inner
from trailcast.kernels.keys import combine, keys_of
from trailcast.models.catalogue import Listings, listing_of
from trailcast.models.circumstances import SAMPLE_SIZE, draw_behaviour, draw_topic
from trailcast.models.contexts.alignment import Aligners, align_contexts
from trailcast.models.intent.profile import PROFILE, Event, note_number, observe
from trailcast.models.item_keys import item_keys_of
from trailcast.models.links import Links
from trailcast.models.markov.counts import Counts
from trailcast.models.names import ACTIONS, Names, entry_of
from trailcast.models.next_item import is_another, take_contexts
from trailcast.models.site import Site
from trailcast.models.trail import TRAIL, begin_session, extend, show_behaviour
from trailcast.pipeline.model import Model
from trailcast.sessions.batches import HOUR
from trailcast.sessions.page_views import known_product


class TypedPath(NamedTuple):
    actions: Keys
    topics: Keys
    """Each step's topic where `input.topics` gives one, and otherwise 0."""
    items: Keys
    sites: Keys


def read_path(model: Model, steps: Sequence[str]) -> tuple[TypedPath, list[str]]:
    """Read each step as an action's name, a URL or an item. Also returns the steps that the model knows as none."""
    site, readings = model.site, map(model.step_reader.readings, steps)
    texts = Readings[pa.Array]._make(pa.array(column, pa.string()) for column in zip(*readings, strict=True))
    keys = Readings[Keys]._make(map(keys_of, texts))
    as_item, page = item_keys_of(texts.name), item_keys_of(texts.url)
    product = np.empty_like(page)
    _find_products(site.links.with_room_for(0), site.catalogue.listings, page, product)
    url_action = np.where((product != 0) & site.names.are_steps(keys.page_type), keys.page_type, keys.action)
    is_name, is_url = site.names.are_steps(keys.name), site.names.are_steps(url_action)
    items = np.select([product != 0, _are_items(site, as_item), _are_items(site, page)], [product, as_item, page], 0)
    is_known = is_name | is_url | (items != 0)
    unknown = dict.fromkeys(step for step, known in zip(steps, is_known, strict=True) if not known)
    actions = np.select([is_name, is_url, is_known], [keys.name, url_action, 0], keys.name)
    topics = np.where(is_url & ~is_name, keys.topic, keys.name_topic)
    usual_sites = site.names.entries_of(np.where(items != 0, items, actions))["site"]
    return TypedPath(actions, topics, items, np.where(usual_sites != 0, usual_sites, keys.site)), list(unknown)


def trails_of(model: Model, path: TypedPath) -> tuple[Records, Records, Records]:
    """Simulate new visitors who took the path, with topics, behaviours, pauses and contexts drawn from the site's.

    Returns their trails of actions, their trails of items, and their profiles.
    """
    (trails, item_trails), site = np.zeros((2, SAMPLE_SIZE), TRAIL), model.site
    sampled, names = model.circumstances.sampled, site.names.of_level(ACTIONS)
    profiles = np.zeros(SAMPLE_SIZE, PROFILE)
    _walk(trails, profiles, path, sampled, site.counts.with_room_for(0), names, model.aligners)
    _walk_items(item_trails, trails, path, names, site.catalogue.listings)
    return trails, item_trails, profiles


def _are_items(site: Site, keys: Keys) -> Flags:
    return site.names.are_steps(keys) | site.catalogue.lists(keys)


@compiled
def _find_products(links: Links, listings: Listings, pages: Keys, products: Keys) -> None:
    for step, page in enumerate(pages):
        products[step] = known_product(links, listings, page)


@compiled
def _walk(
    trails: Records,
    profiles: Records,
    path: TypedPath,
    sampled: Records,
    counts: Counts,
    names: Names,
    aligners: Aligners,
) -> None:
    for visitor in range(len(trails)):
        trail = trails[visitor]
        begin_session(trail)
        for step, action in enumerate(path.actions):
            trail.site = path.sites[step] or trail.site
            if action == 0:
                continue
            usual_topic = entry_of(names, action).topic or action
            topic = path.topics[step] or draw_topic(counts, action, usual_topic, trail, _quantile(visitor, 2 * step))
            trail.pause = sampled[visitor].pause if step else -1
            trail.behaviour = draw_behaviour(counts, action, _quantile(visitor, 2 * step + 1))
            show_behaviour(trail, trail.behaviour)
            extend(trail, action, topic)
            align_contexts(aligners, trail, 0, sampled[visitor].explicit)
            _observe(profiles[visitor], trail, path.items[step] or action, sampled[visitor])


@inner
def _observe(profile: Record, trail: Record, item: Key, sampled: Record) -> None:
    time = profile.time + int(1000 * trail.pause) if trail.length > 1 else sampled.hour * HOUR
    observe(profile, Event(1, time, item, trail.topic, trail.behaviour, 0.0))
    for index, number in enumerate(sampled.numbers):
        note_number(profile, index, number)
    size = 0 if trail.behaviour == BUY else profile.cart_size + (trail.behaviour == CART)
    profile.cart_size = profile.cart_added = size


@compiled
def _walk_items(trails: Records, action_trails: Records, path: TypedPath, names: Names, listings: Listings) -> None:
    for visitor in range(len(trails)):
        trail, actions = trails[visitor], action_trails[visitor]
        for item in path.items:
            if is_another(trail, item):
                extend(trail, item, listing_of(listings, item).topic or entry_of(names, item).topic or item)
        trail.pause = actions.pause if trail.length > 1 else -1
        take_contexts(trail, actions)


@inner
def _quantile(visitor: int, draw: int) -> float:
    """Latin hypercube sampling: in each draw the visitors take evenly spaced quantiles, in another order each time."""
    shuffle = combine(np.int64(draw), SAMPLE_SIZE)  # odd, so that multiplying by it permutes them
    return float(((visitor * shuffle + (shuffle >> 32)) % SAMPLE_SIZE + 0.5) / SAMPLE_SIZE)
