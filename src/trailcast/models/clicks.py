"""A batch of events as the models see it: numbers only, each event placed in its visitor's session."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trailcast.kernels.arrays import Flags, Floats, Ints, Keys


class Clicks(NamedTuple):
    """Every array has one element, or one row, for each event."""

    user: Ints
    """The index of the visitor's state in the array of users."""
    shard: Ints
    session: Keys
    started: Ints
    """The time at which the session began."""
    clock: Ints
    """The time that the shard's stream had reached."""
    time: Ints
    """Milliseconds since the epoch."""
    pause: Floats
    """Seconds since the session's previous event; -1 for its first."""
    position: Ints
    """How many steps the session took before this event."""
    action: Keys
    topic: Keys
    has_topic: Flags
    """False where the action only stands in for a topic."""
    item: Keys
    page: Keys
    """The item's URL, if the item is a product and the event is a view of it there."""
    is_page_public: Flags
    visitor: Keys
    behaviour: NDArray[np.uint8]
    navigation: Flags
    """False for an event that is not a step in the path, such as a scroll."""
    teaches: Flags
    """False for an event that is answered but must change nothing, such as a late one."""
    completes_view: Flags
    """True for the second of a page call and the product event that describes it."""
    shows_interest: Flags
    """False for one of those two, so that the view counts once: by the first that knows the product."""
    mistaken_item: Keys
    """What the first of the two was taken for, if the second shows that to be wrong."""
    removes: Flags
    """True for an event that takes something out of the cart without buying it."""
    product_ids: Keys
    """Every id and SKU that a purchase or a removal names, or an addition's SKU. Zeros fill a row that is short."""
    value: Floats
    """The item's price or the order's total; NaN where unknown."""
    own_numbers: Floats
    """A column for each of `input.numbers`; NaN where unknown."""
    categories: Keys
    """Region, gender, marriage and education; 0 where unknown."""
    numbers: Floats
    """Age and income; NaN where unknown."""
