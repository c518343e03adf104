"""The names of properties that sites use with any tracker, which are mostly those of Segment's specification."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from trailcast.ingest.formats.format import Place, at, listed, picked
from trailcast.schemas.events import ID_SEPARATOR

SCREEN_NAMES = ("screen_name", "Screen Name", "screenName", "screen")
PAGE_URLS = ("page_location", "page_url", "url")


def commerce_fields(properties: str) -> dict[str, tuple[Place, ...]]:
    """The places of an event's item, topic and value, within the object that holds its properties."""
    names = {
        "topic": ("category", "products.0.category"),
        "item": ("product_id", "productId"),
        "first_item": ("products.0.product_id", "products.0.productId", "sku", "products.0.sku", "products.0.id"),
        "sku": ("sku", "products.0.sku"),
        "own_id": ("id",),
        "value": ("total", "revenue", "price", "value"),
    }
    fields = {field: at(*(f"{properties}.{name}" for name in each)) for field, each in names.items()}
    ids = partial(ids_of, ("product_id", "productId", "sku", "id"))
    return fields | {"product_ids": picked(f"{properties}.products", ids)}


def ids_of(keys: Sequence[str], products: Any) -> str | None:
    """Join every id that a list of products holds under these keys.

    >>> ids_of(("id", "sku"), [{"id": 7, "sku": "hat-s"}, {"id": "8"}]).split()
    ['7', 'hat-s', '8']
    """
    given = (product.get(key) for product in listed(products) if isinstance(product, dict) for key in keys)
    ids = (str(each).removesuffix(".0") if type(each) in (int, float) else each for each in given)
    return ID_SEPARATOR.join(each.strip() for each in ids if isinstance(each, str) and each.strip()) or None
