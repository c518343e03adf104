"""The common and combined logs of Apache and nginx, with any spacing and any further fields."""

import re

from trailcast.ingest.formats.format import Format, LineFormat, at, picked

QUOTED = r'[^"\\]*+(?:\\.[^"\\]*+)*+'
# A request that is not HTTP, such as a TLS greeting on a plain port, is logged too.
REQUEST = rf'"(?:(?P<method>[A-Z]++) (?P<url>[^\s"\\]*+(?:\\.[^\s"\\]*+)*+))?{QUOTED}"'
_ADDRESS = r"(?:\d{1,3}(?:\.\d{1,3}){3}|\[?[\da-fA-F]{0,4}:[\da-fA-F]{0,4}:[\da-fA-F:.]*+\]?)(?::\d++)?"
_HOST = r"(?=[\d.-]*+[a-zA-Z])[\w.-]++(?::\d++)?"
_NEXT_HOP = rf"[,\s]++(?:\(-\)|(?:- \[|\()?{_ADDRESS}[)\]]?)"
"""Elastic Beanstalk puts the forwarded addresses in parentheses, and older Kubernetes ingresses in brackets."""
_LOGIN = r'"[^"]*+"|[^\s\[-]\S*+(?: [^\s\[-]\S*+){1,3}|\S++'
_SYSLOG = r"(?:<\d++>)?(?:[A-Z][a-z]{2} ++\d\d? \d\d:\d\d:\d\d|\d{4}-\d\d-\d\dT\S++) \S++ [^\s:]++: "
_LINE = re.compile(
    # The line may start with a virtual host, which is `_` for nginx's default server.
    rf"(?:{_SYSLOG})?+\s*+(?:_\s++|(?P<host>{_HOST})\s++)??"
    rf"(?P<ip>(?:{_ADDRESS}|-)(?:{_NEXT_HOP})*|[^\s,]++(?:, ?[^\s,]++)*+)\s++"
    rf"(?:-\s++)??\S++\s++(?P<user_id>{_LOGIN})\s*+\[(?P<timestamp>\d[^\]]{{18,40}})\]\s*+"
    rf'(?:"?(?P<later_host>{_HOST})"?\s++(?="))?{REQUEST}\s*+"?(?P<status>\d{{3}})"?\s++(?:\d++|-|"\d++")'
    rf'(?:\s*+"{QUOTED}"\s*+"(?P<user_agent>{QUOTED})"|(?=(?:[^"]++|"{QUOTED}")*+$))(?P<further>.*)'
)
_ADDRESSES = re.compile(rf'\b(?:host|server|upstream)\w*+="?[^\s"]*+|(?<![\w/.:])({_ADDRESS})(?![\w.])')
"""The first choice passes over the site's own addresses, where their labels tell them."""
_BROWSER = re.compile(rf'"(Mozilla/{QUOTED})"')
_PREFETCH = re.compile(r"""(?:^|[\s"=])(prefetch|prerender)(?:$|[\s";])""", re.IGNORECASE)

_FIELDS = {name: at(name) for name in ("ip", "user_id", "timestamp", "method", "url", "status")} | {
    "host": at("host", "later_host"),
    # A field that a site adds before the referrer moves the user agent in among the further ones.
    "user_agent": picked("further", lambda fields: (match := _BROWSER.search(fields)) and match[1]) + at("user_agent"),
    "forwarded_for": picked("further", lambda fields: ", ".join(filter(None, _ADDRESSES.findall(fields)))),
    "purpose": picked("further", lambda fields: (match := _PREFETCH.search(fields)) and match[1]),
}
ACCESS_LOG = LineFormat.of_pattern(_LINE, Format(_FIELDS, ids_from_addresses=True))
