"""What a URL says: the action, the canonical address and the site."""

import re
from typing import NamedTuple
from unicodedata import normalize
from urllib.parse import unquote

from yarl import URL

from trailcast.config.input import InputSettings
from trailcast.ingest.cleaning.page_types import product_name, with_ids, with_slugs
from trailcast.ingest.cleaning.queries import choosing_the_page, names_an_item, without_tracking

HAS_HOST = re.compile(r"^(?:([A-Za-z][\w+.-]*://)|(?://)?[\w-]+(?:\.[\w-]+)+\.?(?::\d+)?/)")
_NO_HOST = "relative.invalid"
_FILE_NAME = re.compile(r"/*[^/]+\.(html?|php|aspx?|jsp)/")
_INDEX = re.compile(r"/(index|default)\.(s?html?|php|aspx?|jsp|cfm)/?$", re.IGNORECASE)
_ROUTE = re.compile(r"(?:!/?|/)(?P<path>(?:[^?#&=;]|;[^?#/;]*+)*?)(?:\?(?P<query>.*?))?(?:(?:#|%23).*)?")
"""A fragment that a single-page app routes by, unlike `#section` and a login's `#/token=…`. Angular's segments
may have parameters, as in `#/hats;size=9`."""
_PARAMETERS = re.compile(r";[^/]*|(?<=/)/+")
"""A segment's parameters, such as `;jsessionid=9`, and any repeated slash."""
_ROUTE_VALUE = re.compile(r"[\w./:-]{1,80}")
_PART_OF_A_SITE = re.compile(r"^(www\d?|m|mobile|secure|checkout|pay|cart|account|my)\.(?=.*\.)")
_WWW = re.compile(r"^www\d?\.(?=[^/]*\.)")


class Page(NamedTuple):
    action: str | None
    host: str = ""
    path: str = ""
    """The path and any hash route, before a rule rewrote them or ids were replaced by `:id`."""
    url: str | None = None
    """The canonical URL. It keeps the site's own spelling, so that it can be fetched."""
    product_type: str | None = None
    """The action that it has if it shows a product. A home page has none."""
    is_grouped: bool = False
    """Whether other URLs share its action."""
    is_ruled: bool = False
    """Whether one of `input.url_rules` gave its action."""

    @property
    def address(self) -> str:
        return self.host + self.path

    @property
    def site(self) -> str | None:
        return site_of(self.host)

    @property
    def product_name(self) -> str | None:
        return None if "?" in (self.url or "") else product_name(self.path)


class _Parts(NamedTuple):
    """A URL's parts, as they are spelled in a request."""

    origin: str
    host: str
    path: str
    query: str
    fragment: str

    def joined(self) -> str:
        return self.origin + self.path + f"?{self.query}" * bool(self.query) + f"#{self.fragment}" * bool(self.fragment)


def page_of(url: str | None, settings: InputSettings) -> Page:
    """Normalise a URL into an action. It keeps only what chooses the page, and ids in it become `:id`.

    >>> page = page_of("https://www.Shop.example/product/8841/?ref=mail#top", InputSettings())
    >>> page.action, page.url
    ('shop.example/product/:id', 'https://www.shop.example/product/8841/')
    >>> page_of("/hats/blue-cap.html", InputSettings()).product_type
    '/hats/:slug.html'
    >>> page_of("/index.php?route=blog/post&id=7&sid=a1#!/replies/2", InputSettings()).action
    '/?id=:id&route=blog/post#/replies/:id'
    """
    if url is None or (given := _split(url)) is None:
        return Page(None)
    rule, ruled = _by_rule(given, settings)
    kept = _canonical(given, settings, rule)
    host, path, url = without_www(given.host), _readable(_INDEX.sub("", given.path)), kept.joined()
    route, route_query = _route_of(kept.fragment)
    if settings.exact_urls:
        return Page(url, host, path + route, url, url if path + route != "/" or kept.query else None)
    grouped = with_ids(path)
    start = host + grouped + _as_type(kept.query)
    action = host + ruled if ruled else start + with_ids(route) + _as_type(route_query)
    if ruled or "?" in url:
        product_type: str | None = action
    else:
        product_type = start + with_slugs(with_ids(route)) if route else host + with_slugs(grouped)
    is_grouped = action != host + path + _as_typed(kept.query) + route + _as_typed(route_query)
    is_home = path + route == "/" and not kept.query
    return Page(action.rstrip(), host, path + route, url, None if is_home else product_type, is_grouped, bool(ruled))


def canonical_url(url: str, settings: InputSettings) -> str | None:
    """Return the `url` that `page_of` would give, at less cost."""
    parts = _split(url)
    return None if parts is None else _canonical(parts, settings, _by_rule(parts, settings)[0]).joined()


def site_of(name: str | None) -> str | None:
    """Name a site by its host, so that its mobile and checkout hosts are one with it.

    >>> site_of("www.shop.example"), site_of("checkout.shop.example"), site_of("outlet.shop.example")
    ('shop.example', 'shop.example', 'outlet.shop.example')
    """
    return _PART_OF_A_SITE.sub("", name.lower()) if name else None


def without_www(address: str) -> str:
    return _WWW.sub("", address)


def _split(text: str) -> _Parts | None:
    """Split a URL into its parts, in their normal spelling. Return None if it is malformed."""
    if not (start := HAS_HOST.match(text)) or _FILE_NAME.match(text):
        text = f"https://{_NO_HOST}/{text.lstrip('/')}"
    elif not start[1]:
        text = f"https://{text.lstrip('/')}"
    try:
        url = URL(text.strip())
        host = re.sub(r"\.?(:(80|443))?$", "", url.raw_authority.rpartition("@")[2]).removeprefix(_NO_HOST)
    except ValueError:
        return None
    return _Parts(f"{url.scheme}://{host}" * bool(host), host, url.raw_path, url.raw_query_string, url.raw_fragment)


def _canonical(parts: _Parts, settings: InputSettings, rule: str) -> _Parts:
    """Keep what chooses the page, and what the page's rule names."""
    route = _ROUTE.fullmatch(parts.fragment)
    if settings.exact_urls:
        fragment = parts.fragment if route and route["path"] else ""
        return parts._replace(query=without_tracking(parts.query), fragment=fragment)
    chosen = choosing_the_page(parts.path, parts.query)
    if r"\?" in rule:
        chosen = [pair for pair in parts.query.split("&") if pair in chosen or f"{pair.partition('=')[0]}=" in rule]
    fragment = parts.fragment * ("#" in rule)
    if route and route["path"] and not fragment:
        route_query = "&".join(choosing_the_page(route["path"], route["query"] or ""))
        fragment = _PARAMETERS.sub("", parts.fragment[: route.end("path")]) + f"?{route_query}" * bool(route_query)
    return parts._replace(path=_PARAMETERS.sub("", parts.path), query="&".join(chosen), fragment=fragment)


def _route_of(fragment: str) -> tuple[str, str]:
    route = _ROUTE.fullmatch(fragment)
    return ("#" + _readable(route["path"]), route["query"] or "") if route else ("", "")


def _as_typed(query: str) -> str:
    return f"?{unquote(query)}" * bool(query)


def _as_type(query: str) -> str:
    """Put `:id` for each value in a query that is not the name of a route."""
    pairs = []
    for pair in filter(None, query.split("&")):
        name, _, value = pair.partition("=")
        is_route = _ROUTE_VALUE.fullmatch(value := unquote(value)) and not names_an_item(pair)
        pairs.append(f"{name}={with_ids(value) if is_route else ':id'}")
    return "?" + "&".join(sorted(pairs)) if pairs else ""


def _readable(path: str) -> str:
    """Decode each segment that gives printable text, so that `café` and `caf%C3%A9` are one action."""
    segments = [segment.partition(";")[0] for segment in path.split("/") if segment]
    for index, segment in enumerate(segments):
        decoded = normalize("NFC", unquote(segment))
        segments[index] = decoded if decoded.isprintable() and not {"/", "\ufffd"} & set(decoded) else segment
    return "/" + "/".join(segments)


def _by_rule(parts: _Parts, settings: InputSettings) -> tuple[str, str]:
    """Return the first rule that matches, and the path that it gives. It need name no more of a URL than the path."""
    if not settings.url_rules:
        return "", ""
    hosts, path = ("", without_www(parts.host), parts.host, parts.origin), _readable(parts.path)
    query, fragment = _as_typed(without_tracking(parts.query)), f"#{unquote(parts.fragment)}" * bool(parts.fragment)
    paths = (path, f"{path}/") if parts.path.endswith("/") and path != "/" else (path,)
    for pattern, replacement in settings.url_rules.items():
        ends = ["", *[query] * (r"\?" in pattern.pattern), *[fragment, query + fragment] * ("#" in pattern.pattern)]
        for address in (host + each + end for end in ends for each in paths for host in hosts):
            if match := pattern.fullmatch(address):
                ruled = without_www(match.expand(replacement)).removeprefix(hosts[1])
                return pattern.pattern, "".join(filter(str.isprintable, ruled))
    return "", ""


def rules_read_queries(settings: InputSettings) -> bool:
    return settings.exact_urls or any(r"\?" in pattern.pattern for pattern in settings.url_rules)
