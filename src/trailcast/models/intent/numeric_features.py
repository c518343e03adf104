"""The numeric features of intent: the session so far, the item, the cart and the visitor's past.

Most are the logarithm of a count or a rate. A visitor's rates start from a pseudo-count, so a newcomer's are usual.
"""

import numpy as np

from trailcast.config.input import MAX_NUMBERS
from trailcast.kernels.arrays import Floats, Record
from trailcast.kernels.compiling import inner
from trailcast.kernels.lanes import operations_for, store
from trailcast.kernels.maths import log
from trailcast.models.intent.profile import ADDED, BOUGHT, MARKS, RECENT, earlier_views

NAMES = (
    *("bias", "hashed log-odds", "hour's sine", "hour's cosine", "pause", "mean pause", "recent purchase"),
    *("events", "minutes", "purchases", "revisits", "topic run"),
    *("is purchase", "session's views", "was seen", "was added", "was bought", "topic's views", "price"),
    *("cart size", "cart's additions", "cart's price"),
    *("sessions", "session length", "session minutes", "long pauses", "purchase rate", "addition rate"),
)
"""Weights are stored under these. Each of `input.numbers` has a place after them."""
WIDTH = len(NAMES) + MAX_NUMBERS
BIAS, HASHED, _SINE, _COSINE, _PAUSE, _MEAN_PAUSE, _RECENT_PURCHASE, _SESSION = range(8)
_ITEM, _CART, _PAST, _NUMBERS = *map(NAMES.index, ("is purchase", "cart size", "sessions")), len(NAMES)
fill, load, _ = operations_for(WIDTH)

_HOUR, _DAY = 3_600_000, 86_400_000
_SINES = np.sin(np.arange(24) * np.pi / 12).astype(np.float32)
_YES = np.e - 1
"""A flag is 1 plus this or plus nothing, so that its logarithm is 1 or 0."""


@inner
def describe(profile: Record, usual_price: float, rows: Floats) -> None:
    """Write the features to the one row of `rows`, all but `HASHED`, which differs by outcome."""
    features = rows[0]
    for index in range(_SESSION):
        features[index] = 1
    _describe_session(profile, features[_SESSION:])
    _describe_item(profile, usual_price, features[_ITEM:])
    features[_CART], features[_CART + 1] = 1 + profile.cart_size, 1 + profile.cart_added
    features[_CART + 2] = _relative(profile.cart_price, usual_price)
    _describe_past(profile, features[_PAST:])
    features[_PAUSE] = 1 + profile.pause
    for index in range(MAX_NUMBERS):
        features[_NUMBERS + index] = 1 + abs(profile.numbers[index]) * (profile.has_numbers >> index & 1)

    store(rows, 0, log(load(rows, 0)))
    hour, days_since_purchase = profile.time // _HOUR, max(profile.time - profile.purchase_time, 0) / _DAY
    features[BIAS], features[_SINE], features[_COSINE] = 1, _SINES[hour % 24], _SINES[(hour + 6) % 24]
    features[_PAUSE] /= 2
    features[_MEAN_PAUSE] = profile.log_pauses / max(profile.session.events - 1, 1) / 2
    features[_RECENT_PURCHASE] = (profile.purchase_time > 0) / (1 + days_since_purchase) ** 2
    for index in range(MAX_NUMBERS):
        features[_NUMBERS + index] *= -0.5 if profile.numbers[index] < 0 else 0.5


@inner
def _describe_session(profile: Record, features: Floats) -> None:
    session, run = profile.session, 1
    while run < min(session.events, RECENT) and profile.topics[run] == profile.topics[0]:
        run += 1
    features[0] = max(session.events, 1)
    features[1] = 1 + session.seconds / 60
    features[2] = 1 + session.purchases
    features[3] = 1 + _YES * profile.revisits / (session.events + 1)
    features[4] = run


@inner
def _describe_item(profile: Record, usual_price: float, features: Floats) -> None:
    item, marks, topic_views = np.uint16(profile.items[0] | MARKS), np.uint16(0), np.uint16(0)
    for age in range(RECENT):
        is_earlier_view = (np.uint16(profile.items[age] | MARKS) == item) & (age > 0)
        marks = np.uint16(marks | profile.items[age] * is_earlier_view)
        topic_views = np.uint16(topic_views + (profile.topics[age] == profile.topics[0]))
    features[0] = 1 + _YES * (profile.items[0] & BOUGHT != 0)
    features[1] = 1 + earlier_views(profile, int(profile.session.events))
    features[2] = 1 + _YES * (marks != 0)
    features[3] = 1 + _YES * (marks & ADDED != 0)
    features[4] = 1 + _YES * (marks & BOUGHT != 0)
    features[5] = topic_views
    features[6] = _relative(profile.price, usual_price)


@inner
def _describe_past(profile: Record, features: Floats) -> None:
    """Each rate is relative to a round guess, such as 7 events in a session or one purchase in 50 events."""
    total, session, earlier = profile.total, profile.session, max(profile.sessions - 1, 0)
    features[0] = 1 + earlier
    features[1] = (max(total.events - session.events, 0) / 7 + 2) / (earlier + 2)
    features[2] = (max(total.seconds - session.seconds, 0) / 600 + 2) / (earlier + 2)
    features[3] = (profile.long_pauses * 10 + 10) / (max(total.events - profile.sessions, 0) + 10)
    features[4] = (total.purchases * 50 + 50) / (total.events + 50)
    features[5] = (total.additions * 20 + 20) / (total.events + 20)


@inner
def _relative(price: float, usual_price: float) -> float:
    """A price that is not known is taken to be the usual one, whatever the currency."""
    return price / usual_price if price > 0 else 1
