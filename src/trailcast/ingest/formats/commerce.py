"""The names of properties that sites use with any tracker, which are mostly those of Segment's specification."""

from trailcast.ingest.formats.format import Place, at

SCREEN_NAMES = ("screen_name", "Screen Name", "screenName", "screen")
PAGE_URLS = ("page_location", "page_url", "url")


def commerce_fields(properties: str) -> dict[str, tuple[Place, ...]]:
    """The places of an event's item, topic and value, within the object that holds its properties."""
    names = {
        "topic": ("category", "products.0.category"),
        "item": ("product_id", "productId"),
        "first_item": ("products.0.product_id", "products.0.productId", "sku", "products.0.sku", "products.0.id"),
        "own_id": ("id",),
        "value": ("total", "revenue", "price", "value"),
    }
    return {field: at(*(f"{properties}.{name}" for name in each)) for field, each in names.items()}
