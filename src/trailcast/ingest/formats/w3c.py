"""The W3C extended log, as IIS and CloudFront write it.

A file names its columns in a `#Fields` line. A Kafka record has none, so it is read in its server's default layout.
"""

import re
from urllib.parse import unquote, unquote_plus

from trailcast.ingest.formats.format import Format, LineFormat, at, picked

_ESCAPED_TWICE = re.compile(r"%25(?=[\dA-Fa-f]{2})")


def _text(value: object) -> str:
    """CloudFront escapes again what a request had escaped already."""
    return _ESCAPED_TWICE.sub("%", str(value))


W3C = Format(
    {
        "user_id": at("cs-username"),
        "timestamp": picked("time", lambda time: f"{str(time).strip()}Z") + at("timestamp(ms)", "timestamp"),
        "date": at("date"),
        "ip": at("c-ip"),
        "forwarded_for": picked("x-forwarded-for", lambda addresses: unquote_plus(_text(addresses)))
        + picked("cs(X-Forwarded-For)", lambda addresses: unquote_plus(_text(addresses))),
        "user_agent": picked("cs(User-Agent)", lambda agent: unquote_plus(_text(agent))),
        "purpose": at("cs(Sec-Purpose)", "sec-purpose"),
        "method": at("cs-method"),
        # CloudFront's `cs(Host)` is the distribution's own name.
        "host": at("x-host-header", "cs-host", "cs(Host)"),
        "url": picked("cs-uri-stem", _text) + at("cs-uri"),
        "query": picked("cs-uri-query", _text),
        "status": at("sc-status"),
        "content_type": picked("sc-content-type", lambda name: unquote(_text(name))),
    },
    ("cs-uri-stem", "cs_uri_stem", "cs-uri"),
    ids_from_addresses=True,
)

_DATE_AND_TIME = r"(?P<date>\d{4}-\d\d-\d\d)\s(?P<time>\d\d:\d\d:\d\d)\s"
_CLOUDFRONT = re.compile(
    rf"{_DATE_AND_TIME}[^\t]++\t\d++\t(?P<c_ip>[^\t]++)\t(?P<cs_method>[A-Z]++)\t(?P<cs_host>[^\t]++)\t"
    r"(?P<cs_uri_stem>/[^\t]*+)\t(?P<sc_status>\d{3})\t[^\t]++\t(?P<cs_user_agent>[^\t]++)\t(?P<cs_uri_query>[^\t]++)"
    r"(?:(?:\t[^\t]++){3}\t(?P<x_host_header>[^\t]++)(?:\t[^\t]++){3}\t(?P<x_forwarded_for>[^\t]++))?"
    r"(?:(?:\t[^\t]++){9}\t(?P<sc_content_type>[^\t]++))?"
)
_IIS = re.compile(
    rf"{_DATE_AND_TIME}\S++ (?P<cs_method>[A-Z]++) (?P<cs_uri_stem>/\S*+) (?P<cs_uri_query>\S++) \d++ "
    r"(?P<cs_username>\S++) (?P<c_ip>[\da-f.:%]++) (?P<cs_user_agent>\S++) (?:\S++ )?(?P<sc_status>\d{3})(?: \d++){3}"
    r"(?: (?P<x_forwarded_for>\S++))?\s*+$"
)
_DIRECTIVE = re.compile(r"#(?P<cs_method>Version|Fields|Software|Date|Start-Date|End-Date|Remark):")
"""Its name stands for a method, so it is dropped as no navigation."""
W3C_LINES = tuple(LineFormat.of_pattern(pattern, W3C) for pattern in (_CLOUDFRONT, _IIS, _DIRECTIVE))
