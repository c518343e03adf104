"""The site's own list of its items: which are available, and their URLs, topics and sites.

It is not learned, and so not stored: every process reads it whole, from a file or a topic.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from trailcast.errors import TrailcastError
from trailcast.kernels.arrays import Flags, Ints, Key, Keys, Record, Records
from trailcast.kernels.compiling import compiled, inner
from trailcast.kernels.hash_table import HashTable, claim, find
from trailcast.kernels.keys import combine, keys_of
from trailcast.models.item_keys import is_url, item_keys_of
from trailcast.models.markov.counts import WIDE_ROW, rank
from trailcast.models.names import ITEMS, Names, NameTable, entry_of
from trailcast.models.texts import TextTable

MAX_ITEMS = 10_000_000
ANY = 0
"""In place of a shelf's site or topic: whichever an item has."""
_NO_SITE = 2

_LISTING = np.dtype([(name, "i8") for name in ("key", "url", "topic", "site", "number", "is_available", "item_shown")])
_TALLY = np.dtype([(name, "i8") for name in ("listed", "available", "withdrawals", "is_short", "withdrawn_pages")])
_SHELVES_OF_AN_ITEM = 4
_BY_SITE, _BY_TOPIC = 1, 2
_LEAST_STEPS_BETWEEN_RESTOCKS = 1024
_WITHDRAWALS_BETWEEN_RESTOCKS = 1 / 64
"""As a share of the catalogue. Restocking reads all of it, so it must be rarer for a large one."""


class Listings(NamedTuple):
    slots: Records
    """A record for each item, and one for each item's page, which has its `item_shown`.

    A page that is not listed itself has no `number` and is never available. So a URL that traffic had made an item of
    its own is not offered beside the listed item, nor in its place when that is sold out.

    An item that has been unavailable also has a record under each action that would name it, by its id or its URL.
    """
    used: Ints
    shelves: Records
    """For each site and topic, some available items: first those that have had no visit, and the newest first."""
    shelves_used: Ints
    tally: Records


class _Updates(NamedTuple):
    item: Keys
    name: Keys
    """The key that an action of the item's name has."""
    page: Keys
    url: Keys
    """The key of the URL's exact text."""
    topic: Keys
    site: Keys
    is_available: Flags


@inner
def listing_of(listings: Listings, item: Key) -> Record:
    """An item's listing, or an empty one."""
    return listings.slots[find(listings.slots, item)]


@inner
def item_at(listings: Listings, page: Key) -> Key:
    return listing_of(listings, page).item_shown


@inner
def names_an_unavailable_item(listings: Listings, action: Key) -> bool:
    """Whether an action is an unavailable item's id, or the URL of a page on which no variant is available."""
    named = listing_of(listings, item_at(listings, action))
    return bool(named.key != 0 and not named.is_available and not listing_of(listings, named.item_shown).is_available)


@inner
def shelf_of(listings: Listings, site: Key, topic: Key, has_no_site: bool) -> Record:
    """The shelf of a site's items or, with `has_no_site`, that of the items which may be offered on every site."""
    return listings.shelves[find(listings.shelves, combine(_NO_SITE if has_no_site else site, topic))]


class Catalogue:
    """Holds the listings.

    >>> from trailcast.schemas.catalogue import CATALOGUE_SCHEMA
    >>> catalogue = Catalogue(NameTable(2**22))
    >>> catalogue.update(pa.RecordBatch.from_pylist([{"item": "hat", "available": False}], CATALOGUE_SCHEMA))
    >>> catalogue.statistics()
    {'catalogue_items': 1, 'unavailable_items': 1}
    """

    def __init__(self, names: NameTable) -> None:
        self._names, self.texts = names, TextTable()
        self._listings, self._shelves = HashTable(_LISTING), HashTable(WIDE_ROW)
        self._tally = np.zeros(1, _TALLY)
        self._steps = 0

    def __len__(self) -> int:
        return int(self._tally["listed"][0])

    @property
    def listings(self) -> Listings:
        return Listings(self._listings.slots, self._listings.used, self._shelves.slots, self._shelves.used, self._tally)

    def update(self, rows: pa.RecordBatch) -> None:
        """Add or replace listings, given in `CATALOGUE_SCHEMA`. A later row replaces an earlier one whole."""
        items, urls, topics = item_keys_of(rows["item"]), keys_of(rows["url"]), keys_of(rows["topic"])
        if len(self) + len(items) > MAX_ITEMS and len(self) + len(np.unique(items[~self.lists(items)])) > MAX_ITEMS:
            raise TrailcastError(f"the catalogue has more than {MAX_ITEMS:,} items")
        is_available = rows["available"].to_numpy(zero_copy_only=False, writable=True)
        names, pages, sites = keys_of(rows["item"]), item_keys_of(rows["page"]), keys_of(rows["site"])
        updates = _Updates(items, names, pages, urls, topics, sites, is_available)
        self.texts.intern(items, rows["item"])
        self.texts.intern(urls, rows["url"])
        self._names.intern(keys_of(distinct := rows["topic"].unique()), distinct, keep=True)
        self._listings.reserve(len(rows) + int(np.count_nonzero(pages) + 2 * np.count_nonzero(~is_available)))
        _update(self.listings, updates)
        if self._tally["is_short"][0] or self._tally["withdrawals"][0] > len(self) * _WITHDRAWALS_BETWEEN_RESTOCKS:
            self._restock()
        else:
            self._shelve(self._listings.slots_of(items))

    def lists(self, items: Keys) -> Flags:
        return np.asarray(self._listings.slots["number"][self._listings.slots_of(items)] != 0)

    @property
    def steps_until_restock(self) -> int:
        """Items lose their place on the shelves as they get traffic, so the shelves are filled anew now and then."""
        return max(len(self) // 4, _LEAST_STEPS_BETWEEN_RESTOCKS) - self._steps if len(self) else 2**62

    def pass_steps(self, steps: int) -> None:
        self._steps += steps * bool(len(self))
        if self.steps_until_restock <= 0:
            self._restock()

    def statistics(self) -> dict[str, int]:
        return {"catalogue_items": len(self), "unavailable_items": len(self) - int(self._tally["available"][0])}

    def _restock(self) -> None:
        self._tally["withdrawals"] = self._tally["is_short"] = self._steps = 0
        self._shelves.clear()
        self._shelve(np.flatnonzero(self._listings.slots["is_available"]))

    def _shelve(self, slots: Ints) -> None:
        for start in range(0, len(slots), 1024):
            self._shelves.reserve(_SHELVES_OF_AN_ITEM * len(part := slots[start : start + 1024]))
            _shelve(self.listings, self._names.of_level(ITEMS), part)


@compiled
def _update(listings: Listings, updates: _Updates) -> None:
    tally = listings.tally[0]
    for row, item in enumerate(updates.item):
        listing = listings.slots[claim(listings.slots, listings.used, item)]
        has_moved = listing.topic != updates.topic[row] or listing.site != updates.site[row]
        if listing.is_available and (has_moved or not updates.is_available[row]):
            _withdraw(listings, listing)
        if listing.number == 0:
            tally.listed += 1
            listing.number = tally.listed
        tally.available += int(updates.is_available[row]) - listing.is_available
        listing.url, listing.topic, listing.site = updates.url[row], updates.topic[row], updates.site[row]
        listing.is_available = updates.is_available[row]
        if updates.page[row] != 0:
            page = listings.slots[claim(listings.slots, listings.used, updates.page[row])]
            if listing.is_available or not listing_of(listings, page.item_shown).is_available:  # of several variants
                page.item_shown = item
        for action, named in ((updates.name[row], item), (updates.url[row], updates.page[row])):
            if action != 0 and not listing.is_available:
                listings.slots[claim(listings.slots, listings.used, action)].item_shown = named
        tally.withdrawn_pages += is_url(item) and not listing.is_available


@inner
def _withdraw(listings: Listings, listing: Record) -> None:
    """Take an item off its shelves. The shelves that span all topics keep lists full, so they are refilled at once."""
    listings.tally[0].withdrawals += 1
    for number in range(_SHELVES_OF_AN_ITEM):
        shelf, kept = listings.shelves[find(listings.shelves, _shelf_key(listing, number))], 0
        for place in range(shelf.listed):
            if shelf.actions[place] != listing.key:
                shelf.actions[kept], shelf.weights[kept] = shelf.actions[place], shelf.weights[place]
                kept += 1
        if kept < shelf.listed == len(shelf.actions) and not number & _BY_TOPIC:
            listings.tally[0].is_short = 1
        shelf.listed = kept


@inner
def _shelf_key(listing: Record, number: int) -> Key:
    return combine(listing.site or _NO_SITE if number & _BY_SITE else ANY, listing.topic if number & _BY_TOPIC else ANY)


@compiled
def _shelve(listings: Listings, names: Names, slots: Ints) -> None:
    for slot in slots:
        listing = listings.slots[slot]
        priority = listing.number - MAX_ITEMS * (entry_of(names, listing.key).topic != 0)
        for shelf in range(_SHELVES_OF_AN_ITEM * listing.is_available):
            key = _shelf_key(listing, shelf)
            rank(listings.shelves[claim(listings.shelves, listings.shelves_used, key)], listing.key, priority)
