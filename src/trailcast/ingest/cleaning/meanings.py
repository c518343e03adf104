"""What the names of trackers' events, and of behaviours, mean."""

import re
from enum import IntEnum, auto
from typing import NamedTuple

from trailcast.config.input import InputSettings
from trailcast.ingest.codecs.columns import loose_name
from trailcast.ingest.rejected import quoted
from trailcast.ingest.verdicts import Reject

_USUAL_NAMES = {
    "page": """page, page view, page viewed, viewed page, $pageview, $mp_web_page_view, mp_page_view,
        [Amplitude] Page Viewed""",
    "screen": "screen, screen view, screen viewed, viewed screen, $screen, [Amplitude] Screen Viewed",
    "product": """product viewed, viewed product, product view, view product, view item, item viewed, view, pv,
        product detail viewed""",
    "choice": "product clicked, clicked product, select item, list click",
    "remove": """product removed, removed product, remove from cart, removed from cart, remove from basket,
        product removed from cart, remove cart item, cart remove""",
    "buy": """order completed, completed order, purchase, in app purchase, ecommerce purchase, transaction,
        revenue_amount, [Amplitude] Revenue, $ae_iap""",
    "cart": "product added, added product, add to cart, added to cart, add to basket, product added to cart",
    "save": "product added to wishlist, add to wishlist",
    "bookmark": "bookmark, bookmarked, fav",
    "scroll": "scroll, scroll depth, page scrolled, $mp_scroll, [Amplitude] Page Scrolled",
    "evidence": "identify, $identify, alias, link click, form start, change form, focus form, video progress",
}
_USUAL = {loose_name(name): meaning for meaning, names in _USUAL_NAMES.items() for name in names.split(",")}
_TRACKERS_OWN = re.compile(r"\$+[a-z]|\[(Amplitude|Experiment|Guides-Surveys)\] |gtm\.|firebase_")
"""Trackers keep these prefixes for the events that they send by themselves."""
_NO_STEP = re.compile(
    r""" group | (page)?ping | .*(heartbeat|consent|cookiebanner).* | cmpvisible | transactionitem
        | userengagement | session(start|end)(ed)? | (start|end)session | first(visit|open) | (un)?verifiedrevenue
        # An app's life cycle.
        | (app|application)(install|uninstall|update|open|background|foreground|crash|error|exception|remove)(ed|d)?
        | osupdate | appcleardata | appupgrade | appstore(refund|subscription\w+) | installattributed | screenend
        | (deeplink|dynamiclink)(received|appupdate|firstopen)
        # Messages that a server sent.
        | (email|sms|push|pushnotification|notification)(delivered|bounced|received?|opened|dismiss(ed)?|foreground)
        | email(markedasspam|deferred|dropped)
        # What was shown, not chosen.
        | (experiment|promotion|promo)view(ed)? | viewpromotion | formvisibility | listitemview | scrollchanged
        | (expose|obscure)element | ad(impression|query|exposure|unitexposure) | fiamimpression | surveyshown
        # A player's own reports.
        | video(ad(started|playing|completed)|contentplaying|playback(buffer\w+|interrupted)|qualityupdated)
        | (ping|percentprogress|ready|error|buffer(start|end)|qualitychange)event
        | ad(break(start|end)|start|quartile|firstquartile|midpoint|thirdquartile|complete)event
        # Measurements.
        | webvitals | lcp | cls | inp | fid | fcp | ttfb | timing | timingcomplete | exception | diagnosticerror""",
    re.VERBOSE,
)


class Role(IntEnum):
    STEP = auto()  # the event's name is the action
    CHOICE = auto()  # a step that is about one item, even if that comes in a list
    REMOVE = auto()  # a choice that takes its item out of the cart
    PRODUCT = auto()  # a view of its item
    PAGE = auto()  # its URL gives the action
    SCREEN = auto()  # its screen's name is the action
    EVIDENCE = auto()  # it happened on the page at its URL, but is no step
    IGNORE = auto()


class Meaning(NamedTuple):
    role: Role
    behaviour: int = 0


class Meanings:
    def __init__(self, settings: InputSettings) -> None:
        self._behaviours = {loose_name(name): index for index, name in enumerate(settings.all_behaviours)}
        self._behaviours |= {name: index for index, name in enumerate(settings.all_behaviours)}
        self._meanings = _USUAL | {loose_name(name): meaning for name, meaning in settings.events.items()}
        self._has_own_removals = "remove" in settings.events.values()

    def of_event(self, name: str | None) -> Meaning:
        if name is None:
            return Meaning(Role.PAGE)
        loose = loose_name(name)
        meaning = self._meanings.get(
            loose, "ignore" if _TRACKERS_OWN.match(name) or _NO_STEP.fullmatch(loose) else loose
        )
        if meaning in self._behaviours:
            return Meaning(Role.EVIDENCE if meaning == "scroll" else Role.STEP, self._behaviours[meaning])
        return Meaning(Role.__members__.get(meaning.upper(), Role.STEP))

    def is_removal(self, name: str | None) -> bool:
        """Whether an event, an action or a behaviour of this name takes something out of the cart."""
        return name is not None and self._meanings.get(loose := loose_name(name), loose) == "remove"

    def may_name_removal(self, names: bytes) -> bool:
        """A quick test of many names run together, which spares most batches a look at each."""
        return self._has_own_removals or b"remov" in names.lower()

    def of_behaviour(self, name: str | None) -> int | Reject:
        """Return the index of a behaviour, which may also be given by a common synonym such as `purchase`."""
        if name is None:
            return 0
        loose = loose_name(name)
        meaning = self._meanings.get(loose, loose)
        for known in (name, loose, "click" if meaning in ("page", "screen", "product", "remove") else meaning):
            if known in self._behaviours:
                return self._behaviours[known]
        return Reject("unknown_behaviour", f"behaviour {quoted(name)} is unknown; add it to input.behaviours")
