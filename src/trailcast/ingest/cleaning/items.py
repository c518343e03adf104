"""What each event is about: its item, its page and its site."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from trailcast.config.input import BUY
from trailcast.ingest.cleaning.carts import read_cart_changes
from trailcast.ingest.cleaning.fields import Fields
from trailcast.ingest.cleaning.ids import whole_ids
from trailcast.ingest.cleaning.meanings import Role
from trailcast.ingest.cleaning.text import Distinct, as_mask, first_filled, is_missing, only
from trailcast.ingest.cleaning.urls import Page, site_of
from trailcast.ingest.verdicts import Mask
from trailcast.schemas.events import OWN_ACTION, PAGE_CALL, PRODUCT_PATH, PRODUCT_VIEW


class Reading(NamedTuple):
    """What has been read of a batch so far."""

    pages: Distinct[Page] | None
    role: NDArray[np.uint8] | None
    """None for a format whose events have no names."""
    behaviour: NDArray[np.uint8]
    navigation: Mask
    has_own_action: Mask
    removes: Mask


def read_items(fields: Fields, reading: Reading) -> dict[str, Any]:
    """Return the columns `item`, `url`, `site`, `page_type` and `view`, and those about the cart."""
    item = whole_ids(_product_ids(fields, reading))
    return _read_pages(fields, reading, item) | read_cart_changes(fields, reading.behaviour, reading.removes, item)


def _read_pages(fields: Fields, reading: Reading, item: pa.Array | None) -> dict[str, Any]:
    pages, site = reading.pages, fields.optional("site", strict=False)
    site = None if site is None else Distinct(site, site_of).text()
    if "view" in fields.format.fields:
        return _as_sent(fields) | {"item": item, "site": site}
    view = _views(reading, has_product=~is_missing(item, fields.rows))
    if pages is None:
        return {"item": item, "site": site, "view": view}

    url, page_type = pages.text(lambda page: page.url), pages.text(lambda page: page.product_type)
    has_type = ~is_missing(page_type, fields.rows)
    says_more = pages.where(lambda page: page.is_grouped) | (reading.has_own_action & has_type)
    view[~has_type & ~is_missing(url, fields.rows)] &= ~np.uint8(PRODUCT_VIEW)  # a home page is no product's page
    view[reading.has_own_action & has_type] |= OWN_ACTION
    if item is not None:
        view[as_mask(pc.equal(pages.text(lambda page: page.product_name), item).fill_null(False))] |= PRODUCT_PATH
    return {
        "item": first_filled(item, only(says_more, url)),
        "url": url,
        "site": first_filled(site, pages.text(lambda page: page.site)),
        "page_type": only(view & (PAGE_CALL | PRODUCT_VIEW) != 0, page_type),
        "view": view,
    }


def _product_ids(fields: Fields, reading: Reading) -> pa.Array | None:
    """The first of a list of products is an event's item only if the event is about one: a list's view is not."""
    item = fields.optional("item", strict=False)
    if reading.role is None:
        return item
    is_about_one = (reading.role == Role.PRODUCT) | (reading.role == Role.CHOICE) | (reading.behaviour != 0)
    is_about_one |= reading.removes
    # A purchase's own `id` is the order's.
    for name, is_wanted in (("first_item", is_about_one), ("own_id", is_about_one & (reading.behaviour != BUY))):
        if name in fields and (is_wanted & is_missing(item, fields.rows)).any():
            item = first_filled(item, only(is_wanted, fields.optional(name, strict=False)))
    return item


def _views(reading: Reading, has_product: Mask) -> NDArray[np.uint8]:
    if reading.role is None:
        is_call = reading.navigation & (reading.behaviour == 0) & (reading.pages is not None) & ~reading.removes
        is_product_view = is_call & has_product
    else:
        is_call = (reading.role == Role.PAGE) | (reading.role == Role.SCREEN)
        is_product_view = (is_call | (reading.role == Role.PRODUCT)) & has_product
    view = is_call * PAGE_CALL | is_product_view * PRODUCT_VIEW
    return np.asarray(view | (reading.has_own_action & (view != 0)) * OWN_ACTION, np.uint8)


def _as_sent(fields: Fields) -> dict[str, Any]:
    """What `trailcast send` wrote is clean already."""
    views = fields.optional("view")
    return {
        "url": fields.optional("url"),
        "page_type": fields.optional("page_type"),
        "view": np.zeros(fields.rows, np.uint8) if views is None else Distinct(views, _view).numbers(np.uint8),
    }


def _view(text: str | None) -> int:
    return int(text) if text and text.isdecimal() and len(text) < 3 else 0
