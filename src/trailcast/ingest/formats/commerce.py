"""Segment's specification of commerce events, which sites follow with other trackers too."""

from trailcast.ingest.formats.format import Place, at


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
