"""The common and combined logs of Apache and nginx."""

import re

from trailcast.ingest.formats.format import Format, at

_QUOTED = r'[^"\\]*+(?:\\.[^"\\]*+)*+'
LINE = re.compile(
    # The line may start with a virtual host, and a proxy may list its own addresses after the client's.
    r"(?:(?P<host>(?=[\d.-]*+[a-zA-Z])[\w.-]++(?::\d++)?) )?(?P<ip>[^\s,]++)(?:, ?[^\s,]++)*+ "
    r"\S++ (?P<user_id>\S++) \[(?P<timestamp>\d\d/[^\]]{20,30})\] "
    # A request that is not HTTP, such as a TLS greeting on a plain port, is logged too.
    rf'"(?:(?P<method>[A-Z]++) (?P<url>[^\s"\\]*+(?:\\.[^\s"\\]*+)*+))?{_QUOTED}" (?P<status>\d{{3}}) (?:\d++|-)'
    rf'(?: "{_QUOTED}" "(?P<user_agent>{_QUOTED})"|\s*+$)'
)
COLUMNS = tuple(LINE.groupindex)
ACCESS_LOG = Format({name: at(name) for name in COLUMNS}, ids_from_addresses=True)
