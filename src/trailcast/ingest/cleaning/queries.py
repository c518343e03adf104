"""Which parts of a URL's query choose the page, and which only say how the visitor came."""

import re

import pyarrow as pa
import pyarrow.compute as pc

_TRACKING = re.compile(
    r"""( (utm|mtm|pk|matomo|piwik|hsa|gad|ajs|vero|oly|bsft|_bta|trk|itm)_[\w.]* | _hs\w+
        | [gd]clid | gclsrc | [gw]braid | (fb|tt|tw|y)clid | msclkid | (ir|rb_)clickid | sccid | srsltid | igshid
        | li_fat_id | epik | rdt_cid | mc_[ce]id | mkt_tok | s_kwcid | ef_id | cjevent | awc | _(ga|gl|gac|ke|kx|sp)
        )(=.*)?""",
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)
_ITEM = r"id|pid|sku|(products?|prod|item|article|post|page|news|story)[-_]?(id|no)|id_product"
_ROUTE = r"page|pagename|route|controller|main_page|fuseaction"
# These choose a page where one script serves many, and mean other things elsewhere.
_AT_THE_ROOT = (
    r"p|cat|category|cat(egory)?_?id|cpath|id_category|id_cms|option|module|mod|title|section|topic|board"
    r"|view|product|product_cat|post_type"
)
_IN_A_SCRIPT = r"task|action|act|do|path|r|t|f|showtopic|showforum"
_NAMES_AN_ITEM = re.compile(rf"({_ITEM}|product|v)=.+", re.IGNORECASE)
_ANYWHERE = re.compile(rf"({_ITEM})=.+|({_ROUTE})=(?!\d+$).+", re.IGNORECASE)
_ROOT = re.compile(rf"{_ANYWHERE.pattern}|({_AT_THE_ROOT})=.+", re.IGNORECASE)
_SCRIPT = re.compile(rf"{_ROOT.pattern}|({_IN_A_SCRIPT})=(?!\d{{10}}).+", re.IGNORECASE)  # a time defeats caches
_WATCH = re.compile("v=.+")
_IS_SCRIPT = re.compile(r"\.(php|aspx?|jsp|cfm|cgi|pl|do)$", re.IGNORECASE)
_MAY_CHOOSE = rf"(?i)[?&]({_ITEM}|{_ROUTE}|{_AT_THE_ROOT}|{_IN_A_SCRIPT}|v)=[^&#]"


def choosing_the_page(path: str, query: str) -> list[str]:
    """Return the query's parameters that choose the page. A page's number is not among them.

    >>> choosing_the_page("/index.php", "sid=9&page=about&id=7"), choosing_the_page("/hats", "page=2&view=grid")
    (['page=about', 'id=7'], [])
    """
    if not query:
        return []
    choosers = _SCRIPT if _IS_SCRIPT.search(path) else {"/": _ROOT, "/watch": _WATCH}.get(path, _ANYWHERE)
    return list(filter(choosers.fullmatch, query.split("&")))


def names_an_item(parameter: str) -> bool:
    return bool(_NAMES_AN_ITEM.fullmatch(parameter))


def without_needless_queries(urls: pa.Array) -> pa.Array:
    """Cut off each query that can choose no page. Queries make most URLs distinct, and rules run once for each."""
    if b"?" not in bytes(urls.buffers()[2] or b""):
        return urls
    return pc.if_else(
        pc.match_substring_regex(urls, _MAY_CHOOSE), urls, pc.replace_substring_regex(urls, r"\?[^#]*", "")
    )


def without_tracking(query: str) -> str:
    return "&".join(pair for pair in query.split("&") if not _TRACKING.fullmatch(pair))
