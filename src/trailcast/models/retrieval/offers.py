"""Which actions and items may be offered to a visitor, and at which URL."""

from typing import NamedTuple

from trailcast.kernels.arrays import Key, Record
from trailcast.kernels.compiling import inner
from trailcast.kernels.lanes import occurrences
from trailcast.models.catalogue import Listings, listing_of, names_an_unavailable_item
from trailcast.models.item_keys import is_url
from trailcast.models.links import Links, link_of, page_link
from trailcast.models.markov.counts import Counts, has_cell
from trailcast.models.markov.rows import departures_row, popular_row
from trailcast.models.names import ITEMS, PRODUCT_PAGE, Names, entry_of, visitors_of


class OfferRules(NamedTuple):
    min_visitors: int
    lifetime_hours: float
    listings: Listings
    links: Links


@inner
def may_offer(rules: OfferRules, counts: Counts, names: Names, trail: Record, key: Key) -> bool:
    entry = entry_of(names, key)
    if names.level == ITEMS:
        if trail.length > 0 and key == trail.history[0]:
            return False
        if rules.listings.tally[0].withdrawn_pages and _is_on_a_withdrawn_page(rules, trail.site or entry.site, key):
            return False
        listing = listing_of(rules.listings, key)
        if listing.key != 0:
            is_here = listing.site == trail.site or _belongs(counts, names, trail, entry, entry.site or listing.site)
            return bool(listing.is_available and is_here)
        if entry.kind == PRODUCT_PAGE or (entry.hour > 0 and names.whole[0].hour - entry.hour > rules.lifetime_hours):
            return False
    elif rules.listings.used[0] and names_an_unavailable_item(rules.listings, key):
        return False
    return _is_public(rules, trail, entry) and _belongs(counts, names, trail, entry, entry.site)


@inner
def url_of(rules: OfferRules, names: Names, trail: Record, item: Key) -> Key:
    """An item's URL on the visitor's site, or 0 if that is unknown or may be private."""
    listing, site = listing_of(rules.listings, item), trail.site or entry_of(names, item).site
    if listing.url != 0 and (listing.site == site or listing.site == 0 or site == 0):
        return listing.url
    if is_url(item):
        return item
    page = entry_of(names, link_of(rules.links, page_link(item, site)).target)
    return page.key if visitors_of(page) >= rules.min_visitors else 0


@inner
def _is_on_a_withdrawn_page(rules: OfferRules, site: Key, product: Key) -> bool:
    """Whether the catalogue names the product by its URL, and says that it is unavailable."""
    page = listing_of(rules.listings, link_of(rules.links, page_link(product, site)).target)
    return bool(page.number != 0 and not page.is_available)


@inner
def _is_public(rules: OfferRules, trail: Record, entry: Record) -> bool:
    """What few visitors have taken may be a private link, so it is offered only to one whose history holds it."""
    visitors = visitors_of(entry)
    return bool(visitors >= rules.min_visitors or (visitors > 0 and occurrences(trail.history, entry.key) > 0))


@inner
def _belongs(counts: Counts, names: Names, trail: Record, entry: Record, site: Key) -> bool:
    """Whether it is known on the visitor's site, or is an action elsewhere to which that site's visitors have gone."""
    if site == trail.site or site == 0 or trail.site == 0:
        return True
    is_departure = has_cell(counts, departures_row(trail.site), entry.key)
    return is_departure or has_cell(counts, popular_row(names.level, trail.site), entry.key)
