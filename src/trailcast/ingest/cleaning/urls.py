"""Actions from URLs."""

import re
from typing import NamedTuple
from unicodedata import normalize
from urllib.parse import unquote, urlsplit

from trailcast.config.input import InputSettings

_ASSET = re.compile(
    r"\.(css|m?js|map|png|jpe?g|gif|svg|ico|webp|avif|bmp|xbm|tiff?|woff2?|ttf|otf|eot|swf|wasm|webmanifest"
    r"|mp[34]|mpe?g|webm|wav|ogg|m3u8|m4s)$|^/(robots\.txt|sitemap[^/]*\.xml|manifest\.json|\.well-known/.*)$",
    re.IGNORECASE,
)
_ID = re.compile(
    r"""( \d+
        | [0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}    # a UUID
        | (?=[a-f]*\d)[0-9a-f]{8,}                     # a hash
        | [a-z]{1,4}[-_]?\d{4,}                        # a stock number
        | (?=[a-z]*\d+[a-z]+\d)[a-z0-9]{10,}           # a token, in which letters and digits alternate
        | [^@]+@[^@]+\.[a-z]+                          # an email address
        )(?P<extension>\.[a-z]{2,5})?""",
    re.IGNORECASE | re.VERBOSE | re.ASCII,
)
_BARE_HOST = re.compile(r"[\w-]+(\.[\w-]+)+(:\d+)?/")


class Page(NamedTuple):
    action: str | None
    address: str | None = None
    """The host and path, before any rule rewrote them or ids were replaced by `:id`."""
    is_asset: bool = False


def page_of(url: str | None, settings: InputSettings) -> Page:
    """Normalise a URL into an action. By default the query is dropped, and segments that look like ids become `:id`.

    >>> page_of("https://Shop.example/product/8841/?ref=mail#top", InputSettings()).action
    'shop.example/product/:id'
    """
    if url is None:
        return Page(None)
    try:
        parts = urlsplit(f"//{url}" if _BARE_HOST.match(url) else url)
    except ValueError:
        return Page(None)
    if not parts.scheme and url.startswith("//"):  # a path with a doubled slash, as servers log it
        parts = urlsplit("/" + url.lstrip("/"))
    host = re.sub(r":(80|443)$", "", parts.netloc.rpartition("@")[2].lower())
    segments = [_readable(segment.partition(";")[0]) for segment in parts.path.split("/") if segment]
    path = "/" + "/".join(segments)
    if settings.exact_urls:
        action = parts._replace(netloc=host, fragment="").geturl() or "/"
    else:
        action = host + (_by_rule(host, path, settings) or "/" + "/".join(map(_grouped, segments)))
    return Page(action.rstrip(), host + path, bool(_ASSET.search(path)))


def _readable(segment: str) -> str:
    """Decode a path's segment if that gives printable text, so that `café` and `caf%C3%A9` are one action."""
    decoded = normalize("NFC", unquote(segment))
    return decoded if decoded.isprintable() and not {"/", "\ufffd"} & set(decoded) else segment


def _by_rule(host: str, path: str, settings: InputSettings) -> str | None:
    for pattern, replacement in settings.url_rules.items():
        if match := pattern.fullmatch(path) or pattern.fullmatch(host + path):
            return match.expand(replacement).removeprefix(host)
    return None


def _grouped(segment: str) -> str:
    match = _ID.fullmatch(segment)
    return ":id" + (match["extension"] or "") if match else segment
