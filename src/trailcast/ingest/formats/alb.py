"""The access logs of AWS's Application Load Balancer, and of its Classic one, which lack the first field."""

import re

from trailcast.ingest.formats.access_log import QUOTED, REQUEST
from trailcast.ingest.formats.format import Format, LineFormat, at

_LINE = re.compile(
    r"(?:[a-z2]{2,5} )?(?P<timestamp>\d{4}-\d\d-\d\dT\S++) \S++ (?P<ip>\S+):\d++ "
    # These are the target and three durations, and after the status the target's own and two sizes.
    r"(?:\S++ ){4}(?P<status>\d{3}|-) (?:\S++ ){3}"
    rf'{REQUEST}(?: "(?P<user_agent>{QUOTED})"|\s*+$)'
)
ALB = LineFormat.of_pattern(_LINE, Format({name: at(name) for name in _LINE.groupindex}, ids_from_addresses=True))
