"""Groups the paths of like pages, by putting `:id` and `:slug` for the segments in which they differ."""

import re

_ID = re.compile(
    r"""( \d+
        | [0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}    # a UUID
        | (?=[a-f]*\d)[0-9a-f]{8,}                     # a hash
        | [a-z]{1,4}[-_]?\d{6,}                        # a stock number, unlike a name such as iso-27001 or rtx4090
        | ([a-z]|id|no|sku|ref|art|item|prod(uct)?|post|ord(er)?|inv|user)[-_]?\d{4,}
        | (?=[a-z]*\d+[a-z]+\d)[a-z0-9]{10,}           # a token, in which letters and digits alternate
        | [^@]+@[^@]+\.[a-z]+                          # an email address
        )(?P<extension>\.[a-z]{2,5})?""",
    re.IGNORECASE | re.VERBOSE | re.ASCII,
)
_ERROR_PAGE = re.compile(r"(/errors?)?/(40[0134]|410|50[023])(\.[a-z]+)?")
_PRODUCT_PATH = re.compile(
    r"(/[a-z]{2}([-_][a-z]{2})?)?(/collections/[^/]+)?/(products?|p|dp|items?)/(?P<name>[^/]+)", re.IGNORECASE
)
_COLLECTION = re.compile(r"(?<=/collections/)[^/]+(?=/products/)")
"""Shopify serves each product under every collection that holds it."""
_LOCALE = re.compile(r"[a-z]{2}[-_][a-z]{2}", re.IGNORECASE)
_EXTENSION = re.compile(r"\.(html?|php|aspx?|jsp)$")


def with_ids(path: str) -> str:
    """Put `:id` for each segment that is one, and `:slug` for the name in a path that can only be a product's.

    >>> [with_ids(path) for path in ("/order/77/items", "/products/blue-hat", "/compliance/iso-9001", "/404")]
    ['/order/:id/items', '/products/:slug', '/compliance/iso-9001', '/404']
    """
    if not path or _ERROR_PAGE.fullmatch(path):
        return path
    grouped = "/".join(map(_grouped, path.split("/")))
    return with_slugs(grouped) if "-" in (product_name(path) or "") else grouped


def with_slugs(path: str) -> str:
    """Put `:slug` for what may be a product's name: the last segment unless it is an id, and any of several words."""
    *folders, last = _COLLECTION.sub(":slug", path).split("/")
    hyphens = 1 if last.startswith(":") else 2
    folders = [":slug" if each.count("-") >= hyphens and not _LOCALE.fullmatch(each) else each for each in folders]
    extension = _EXTENSION.search(last)
    return "/".join([*folders, last if last.startswith(":") else ":slug" + (extension[0] if extension else "")])


def product_name(path: str) -> str | None:
    """The last segment of a plain path such as `/product/8841`, which has no room for anything else."""
    match = _PRODUCT_PATH.fullmatch(path)
    return match["name"] if match else None


def _grouped(segment: str) -> str:
    match = _ID.fullmatch(segment)
    return ":id" + (match["extension"] or "") if match else segment
