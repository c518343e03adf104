"""Drops bots, failed requests, and the events of visitors who refused consent."""

import re
from collections.abc import Callable
from functools import cache, lru_cache

import numpy as np
import pyarrow as pa

from trailcast.ingest.cleaning.fields import Fields
from trailcast.ingest.cleaning.text import CACHE_SIZE, Distinct
from trailcast.ingest.verdicts import Drop, Mask

# Lists of crawlers include the HTTP libraries through which apps and servers report what people do.
_SENDS_FOR_PEOPLE = re.compile(r"analytics-|rudder|snowplow|okhttp|dalvik|axios|node|dart/|[^(]*cfnetwork", re.I)
_NO_LIBRARY = re.compile(r"^mozilla|bot|crawl|spider|slurp|scrap|preview|externalhit|monitor|synthetic", re.I)
_REDIRECTS = ("301", "302", "303", "307", "308")
_STEPS = ("GET", "POST")


def drop_bots(fields: Fields, agents: pa.Array | None, may_be_a_visit: Mask) -> None:
    """An HTTP library that opens a page is a scraper. One that reports anything else is the site's own server."""
    in_browser = ~fields.says("from_browser", False)
    if "bot" in fields:
        fields.verdicts.give(Drop("bot"), fields.says("bot", True) & in_browser)
    if agents is not None:
        bots = Distinct(agents, lambda agent: agent if _is_bot(agent) else None)
        is_crawler = bots.where(lambda agent: agent and _NO_LIBRARY.search(agent))
        fields.verdicts.give(Drop("bot"), is_crawler | (bots.where() & may_be_a_visit & in_browser))


def drop_unwanted(fields: Fields) -> None:
    give = fields.verdicts.give
    if "consent" in fields:
        give(Drop("consent"), fields.says("consent", False))
    methods, statuses = fields.optional("method"), fields.optional("status")
    if statuses is not None:
        give(Drop("failed_request"), Distinct(statuses, _is_failure).where())
        # A redirected POST is kept as a step, since that is how a server answers a form that it accepts.
        posted = np.False_ if methods is None else Distinct(methods, lambda name: str(name).upper() == "POST").where()
        give(Drop("redirect"), Distinct(statuses, _REDIRECTS.__contains__).where() & ~posted)
    if methods is not None:
        give(Drop("not_navigation"), Distinct(methods, lambda name: (name or "GET").upper() not in _STEPS).where())


@lru_cache(CACHE_SIZE)
def _is_bot(agent: str | None) -> bool:
    return agent is not None and not _SENDS_FOR_PEOPLE.match(agent) and _crawler_test()(agent)


@lru_cache(CACHE_SIZE)
def device_of(agent: str | None) -> str | None:
    if agent is None or not agent.startswith(("Mozilla", "Opera")):
        return None
    if "iPad" in agent or "Tablet" in agent or ("Android" in agent and "Mobi" not in agent):
        return "tablet"
    return "mobile" if "Mobi" in agent or "iPhone" in agent else "desktop"


@cache
def _crawler_test() -> Callable[[str], bool]:
    from crawlerdetect import CrawlerDetect  # type: ignore[import-untyped]

    test: Callable[[str], bool] = CrawlerDetect().isCrawler
    return test


def _is_failure(status: str | None) -> bool:
    """CloudFront logs 000 if the client hung up, and a status of 101 opens a WebSocket."""
    return status is not None and len(status) == 3 and status[0] in "0145"
