"""What each event says of the cart: whether it takes something out, and by which ids it names its products."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from trailcast.config.input import BUY, CART
from trailcast.ingest.cleaning.fields import NO_VALUE, Fields
from trailcast.ingest.cleaning.ids import whole_ids
from trailcast.ingest.cleaning.text import composed, first_filled, only
from trailcast.ingest.verdicts import MAX_RECORD_BYTES, Mask
from trailcast.schemas.events import ID_SEPARATOR


def read_cart_changes(
    fields: Fields, behaviour: NDArray[np.uint8], removes: Mask, product: pa.Array | None
) -> dict[str, Any]:
    """Return the columns `removes` and `product_ids`. `product` is each event's own product id."""
    if "removes" in fields.format.fields:  # `trailcast send` has worked them out
        return {"removes": fields.says("removes", True), "product_ids": _listed_ids(fields)}
    takes_out, ids = removes | (behaviour == BUY), None
    if (changes_cart := takes_out | (behaviour == CART)).any():
        ids = only(changes_cart, whole_ids(fields.optional("sku", strict=False)))
    if takes_out.any():
        for more in (product, _listed_ids(fields)):
            ids = _joined(ids, only(takes_out, more))
    return {"removes": removes, "product_ids": ids}


def _listed_ids(fields: Fields) -> pa.Array | None:
    return composed(fields.text("product_ids", NO_VALUE, MAX_RECORD_BYTES, strict=False))


def _joined(first: pa.Array | None, second: pa.Array | None) -> pa.Array | None:
    both = None if first is None or second is None else pc.binary_join_element_wise(first, second, ID_SEPARATOR)
    return first_filled(both, first, second)
