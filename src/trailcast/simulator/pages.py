"""The shop's sixteen kinds of page, and how novices and experts move among them.

As on the first paper's site, experts use tools that novices never find, and the two leave shared pages differently.
"""

import numpy as np

from trailcast.simulator.sampling import Array

SHARED_PAGES = ("home", "search", "category", "cart", "checkout")
GUIDES = ("offers", "bestsellers", "reviews", "size-guide", "help")
EXPERT_TOOLS = ("advanced-search", "filters", "compare", "specifications", "price-history")
PAGES = (*SHARED_PAGES, *GUIDES, *EXPERT_TOOLS, "product")
CART, CHECKOUT, PRODUCT = (PAGES.index(page) for page in ("cart", "checkout", "product"))
ENTRANCE = len(PAGES)
"""The extra row in the table from `moves`, which gives the chances of a visit's first page."""

HAS_TOPIC = np.array([page not in ("home", "help", "checkout") for page in PAGES])
IS_LISTING = np.isin(PAGES, ("home", "search", "category", "offers", "bestsellers", "advanced-search"))
"""Pages from which a visitor may turn to another topic."""

_LEAVING = {"home": 0.09, "help": 0.25, "checkout": 0.65, "cart": 0.06, "product": 0.11, "price-history": 0.12}
LEAVING = np.array([_LEAVING.get(page, 0.05) for page in PAGES])
_SECONDS = {"home": 5, "product": 16, "reviews": 25, "compare": 25, "specifications": 20, "checkout": 45}
SECONDS = np.array([_SECONDS.get(page, 9) for page in PAGES])
"""The median time on each page."""

_NOVICE: dict[str, dict[str, float]] = {
    "entrance": {"home": 5, "search": 2, "offers": 1, "product": 2},
    "home": {"category": 5, "search": 2, "offers": 2, "bestsellers": 1, "help": 0.4},
    "search": {"category": 4.8, "product": 3, "search": 1.5, "home": 0.7},
    "category": {"product": 5.2, "search": 2.6, "bestsellers": 0.8, "offers": 0.6, "category": 0.5, "home": 0.3},
    "product": {"category": 4.2, "search": 2.2, "product": 2, "reviews": 1, "size-guide": 0.5, "home": 0.3},
    "cart": {"category": 4, "home": 2, "offers": 2, "product": 1},
    "checkout": {"home": 5, "offers": 3, "help": 1},
    "offers": {"product": 5, "bestsellers": 2, "category": 2, "home": 1},
    "bestsellers": {"product": 6, "offers": 2, "category": 2},
    "reviews": {"product": 5, "category": 3, "size-guide": 1},
    "size-guide": {"product": 6, "category": 2, "help": 1},
    "help": {"home": 6, "search": 3},
}
_EXPERT: dict[str, dict[str, float]] = {
    "entrance": {"advanced-search": 7, "price-history": 1, "search": 1, "home": 1},
    "home": {"search": 5, "advanced-search": 4, "category": 1},
    "search": {"product": 5.2, "category": 2.5, "search": 1.5, "home": 0.3, "filters": 0.5},
    "category": {"search": 5.4, "product": 2.8, "category": 0.5, "bestsellers": 0.5, "offers": 0.4, "filters": 0.4},
    "product": {"search": 4.6, "product": 2, "category": 1.9, "reviews": 0.8, "specifications": 0.4, "compare": 0.3},
    "cart": {"search": 5, "advanced-search": 3, "product": 1},
    "checkout": {"search": 3, "advanced-search": 3, "home": 1},
    "advanced-search": {"filters": 6, "compare": 1.5, "product": 2.5},
    "filters": {"compare": 4.5, "advanced-search": 1.5, "product": 4},
    "compare": {"specifications": 4.2, "price-history": 1.5, "filters": 0.8, "product": 3.5},
    "specifications": {"price-history": 4.5, "compare": 1.5, "product": 4},
    "price-history": {"product": 6, "compare": 2, "advanced-search": 2},
}


def moves() -> Array:
    """Return the chance of each move, indexed by expertise (0 or 1), page and next page.

    Moves to the cart and the checkout are left out, since `Browsing` decides those from the visit so far.
    """
    # Each kind of visitor borrows the other's rows for pages that it never reaches, so that every row sums to 1.
    tables = (_EXPERT | _NOVICE, _NOVICE | _EXPERT)
    weights = np.array([[[table[row].get(to, 0) for to in PAGES] for row in (*PAGES, "entrance")] for table in tables])
    return np.asarray(weights / weights.sum(axis=2, keepdims=True))
