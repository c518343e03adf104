"""What a URL says: the action, the canonical address and the site."""

import re
from typing import NamedTuple
from unicodedata import normalize
from urllib.parse import SplitResult, quote, unquote, urlsplit

import pyarrow as pa
import pyarrow.compute as pc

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
_TRACKING = re.compile(
    r"""( (utm|mtm|pk|matomo|piwik|hsa|gad|ajs|vero|oly|bsft|_bta|trk|itm)_[\w.]* | _hs\w+
        | [gd]clid | gclsrc | [gw]braid | (fb|tt|tw|y)clid | msclkid | (ir|rb_)clickid | sccid | srsltid | igshid
        | li_fat_id | epik | rdt_cid | mc_[ce]id | mkt_tok | s_kwcid | ef_id | cjevent | awc | _(ga|gl|gac|ke|kx|sp)
        )(=.*)?""",
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)
_PRODUCT_PATH = re.compile(
    r"(/[a-z]{2}([-_][a-z]{2})?)?(/collections/[^/]+)?/(products?|p|dp|items?)/(?P<name>[^/]+)", re.IGNORECASE
)
_COLLECTION = re.compile(r"(?<=/collections/)[^/]+(?=/products/)")
"""Shopify serves each product under every collection that holds it."""
_ITEM_PARAMETER = r"(id|pid|sku|(products?|prod|item|article)[-_]?(id|no)|id_product)"
_NAMES_AN_ITEM = rf"(?i)[?&]{_ITEM_PARAMETER}=[^&#]"
"""Matches a URL whose query chooses the item, as in `/product.php?id=7`."""
_CHOOSES_THE_PAGE = re.compile(rf"({_ITEM_PARAMETER}|route|controller|main_page|option|view)=.+", re.IGNORECASE)
_LOCALE = re.compile(r"[a-z]{2}[-_][a-z]{2}", re.IGNORECASE)
_EXTENSION = re.compile(r"\.(html?|php|aspx?|jsp)$")
_PART_OF_A_SITE = re.compile(r"^(www\d?|m|mobile|secure|checkout|pay|cart|account|my)\.(?=.*\.)")
_URL_PUNCTUATION = "/%!$&'()*+,=:@[]"


class Page(NamedTuple):
    action: str | None
    address: str | None = None
    """The host and path, before any rule rewrote them or ids were replaced by `:id`."""
    is_asset: bool = False
    url: str | None = None
    """The canonical URL. It keeps the site's own spelling, so that it can be fetched."""
    site: str | None = None
    product_type: str | None = None
    """The action that it has if it shows a product. A home page has none."""
    is_grouped: bool = False
    """Whether other URLs share its action."""
    product_name: str | None = None
    """The last segment of a plain path such as `/product/8841`, which has no room for anything else."""


def page_of(url: str | None, settings: InputSettings) -> Page:
    """Normalise a URL into an action. By default the query is dropped, and segments that look like ids become `:id`.

    >>> page = page_of("https://Shop.example/product/8841/?ref=mail#top", InputSettings())
    >>> page.action, page.url
    ('shop.example/product/:id', 'https://shop.example/product/8841/')
    >>> page_of("/hats/blue-cap.html", InputSettings()).product_type
    '/hats/:slug.html'
    """
    if url is None or (parts := _split(url)) is None:
        return Page(None)
    host, url = parts.netloc, _canonical(parts, settings)
    segments = [_readable(segment.partition(";")[0]) for segment in parts.path.split("/") if segment]
    path = "/" + "/".join(segments)
    product_path = None if "?" in url else _PRODUCT_PATH.fullmatch(path)
    if settings.exact_urls:
        action = product_type = url
        is_grouped = False
    else:
        ruled = _by_rule(host, path, settings)
        grouped = ruled or "/" + "/".join(map(_grouped, segments))
        if not ruled and product_path and "-" in product_path["name"]:  # it needs no product event to show what it is
            grouped = _with_slugs(grouped)
        action = (host + grouped).rstrip()
        product_type = action if ruled or "?" in url else host + _with_slugs(grouped)
        is_grouped = grouped != path or "?" in url
    return Page(
        action,
        host + path,
        bool(_ASSET.search(path)),
        url,
        site_of(host),
        product_type if segments or "?" in url else None,
        is_grouped,
        product_path["name"] if product_path else None,
    )


def canonical_url(url: str, settings: InputSettings) -> str | None:
    """Return the `url` that `page_of` would give, at less cost."""
    parts = _split(url)
    return None if parts is None else _canonical(parts, settings)


def without_needless_queries(urls: pa.Array) -> pa.Array:
    """Cut off each query that chooses no item. Queries make nearly every URL distinct, and rules run once for each."""
    if b"?" not in bytes(urls.buffers()[2] or b""):
        return urls
    pages = pc.list_element(pc.split_pattern(urls, "?", max_splits=1), 0)
    return pc.if_else(pc.match_substring_regex(urls, _NAMES_AN_ITEM), urls, pages)


def without_tracking(query: str) -> str:
    return "&".join(pair for pair in query.split("&") if not _TRACKING.fullmatch(pair))


def site_of(name: str | None) -> str | None:
    """Name a site by its host, so that its mobile and checkout hosts are one with it.

    >>> site_of("www.shop.example"), site_of("checkout.shop.example"), site_of("outlet.shop.example")
    ('shop.example', 'shop.example', 'outlet.shop.example')
    """
    return _PART_OF_A_SITE.sub("", name.lower()) if name else None


def _split(url: str) -> SplitResult | None:
    """Split a URL, and reduce its network location to a host in lower case. Return None if it is malformed."""
    try:
        parts = urlsplit(f"//{url}" if _BARE_HOST.match(url) else url)
    except ValueError:
        return None
    if not parts.scheme and url.startswith("//"):  # a path with a doubled slash, as servers log it
        parts = urlsplit("/" + url.lstrip("/"))
    return parts._replace(netloc=re.sub(r":(80|443)$", "", parts.netloc.rpartition("@")[2].lower()))


def _canonical(parts: SplitResult, settings: InputSettings) -> str:
    if settings.exact_urls:
        return (parts._replace(query=without_tracking(parts.query), fragment="").geturl() or "/").rstrip()
    spelled = quote(re.sub(r";[^/]*|(?<=/)/+", "", "/" + parts.path.rstrip()), _URL_PUNCTUATION)
    if re.search(_NAMES_AN_ITEM, "?" + parts.query):
        spelled += "?" + quote("&".join(filter(_CHOOSES_THE_PAGE.fullmatch, parts.query.split("&"))), _URL_PUNCTUATION)
    return f"{parts.scheme or 'https'}://{parts.netloc}{spelled}" if parts.netloc else spelled


def _with_slugs(path: str) -> str:
    """Put `:slug` for what may be a product's name: the last segment unless it is an id, and any of several words."""
    *folders, last = _COLLECTION.sub(":slug", path).split("/")
    hyphens = 1 if last.startswith(":") else 2
    folders = [":slug" if each.count("-") >= hyphens and not _LOCALE.fullmatch(each) else each for each in folders]
    extension = _EXTENSION.search(last)
    return "/".join([*folders, last if last.startswith(":") else ":slug" + (extension[0] if extension else "")])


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
