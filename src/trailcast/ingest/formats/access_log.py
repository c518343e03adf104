"""The common and combined logs of Apache and nginx, with any spacing and any further fields."""

import re

from trailcast.ingest.formats.format import Format, LineFormat, at, picked

QUOTED = r'[^"\\]*+(?:\\.[^"\\]*+)*+'
# A request that is not HTTP, such as a TLS greeting on a plain port, is logged too.
REQUEST = rf'"(?:(?P<method>[A-Z]++) (?P<url>[^\s"\\]*+(?:\\.[^\s"\\]*+)*+))?{QUOTED}"'
_ADDRESS = r"(?:\d{1,3}(?:\.\d{1,3}){3}|\[?[\da-fA-F]{0,4}:[\da-fA-F]{0,4}:[\da-fA-F:.]*+\]?)(?::\d++)?"
_LINE = re.compile(
    # The line may start with a virtual host, and a proxy may list its own addresses after the client's.
    r"\s*+(?:(?P<host>(?=[\d.-]*+[a-zA-Z])[\w.-]++(?::\d++)?)\s++)??"
    rf"(?P<ip>(?:{_ADDRESS}|-)(?:[,\s]++{_ADDRESS})*|[^\s,]++(?:, ?[^\s,]++)*+)\s++"
    r'(?:-\s++)?\S++\s++(?P<user_id>"[^"]*+"|\S++)\s*+\[(?P<timestamp>\d[^\]]{18,40})\]\s*+'
    rf"{REQUEST}\s*+(?P<status>\d{{3}})\s++(?:\d++|-)"
    rf'(?:\s*+"{QUOTED}"\s*+"(?P<user_agent>{QUOTED})"|(?=(?:[^"]++|"{QUOTED}")*+$))(?P<further>.*)'
)
_ADDRESSES = re.compile(rf"(?<![\w/.:]){_ADDRESS}(?![\w.])")
_PREFETCH = re.compile(r"""(?:^|[\s"=])(prefetch|prerender)(?:$|[\s";])""", re.IGNORECASE)

_FIELDS = {name: at(name) for name in _LINE.groupindex if name != "further"} | {
    "forwarded_for": picked("further", lambda fields: ", ".join(_ADDRESSES.findall(fields))),
    "purpose": picked("further", lambda fields: (match := _PREFETCH.search(fields)) and match[1]),
}
ACCESS_LOG = LineFormat.of_pattern(_LINE, Format(_FIELDS, ids_from_addresses=True))
