"""Countries and continents, from what an event says or from its IP address."""

import csv
from functools import cache
from pathlib import Path
from typing import NamedTuple

from trailcast.errors import TrailcastError
from trailcast.ingest.formats.format import dig


class Location(NamedTuple):
    country: str | None = None
    continent: str | None = None


def locate_country(name: str | None) -> Location:
    """Look up a country by its ISO 3166 code or its English name. An unknown name is kept as it is.

    >>> locate_country("pl"), locate_country("Switzerland").country
    (Location(country='PL', continent='Europe'), 'CH')
    """
    return _countries().get((name or "").lower()) or Location(name)


@cache
def _countries() -> dict[str, Location]:
    _credit, *lines = Path(__file__).with_name("countries.csv").read_text(encoding="utf-8").splitlines()
    return {
        name.lower(): Location(code, continent)
        for continent, code, *names in csv.reader(lines)
        for name in (code, *names)
    }


class AddressBook:
    """Finds the country of an IP address, in a database in MaxMind's format."""

    def __init__(self, path: Path) -> None:
        import maxminddb

        try:
            self._database = maxminddb.open_database(path)
        except (OSError, ValueError, maxminddb.InvalidDatabaseError):
            raise TrailcastError(f"input.geoip_database: {path} is not a database in MaxMind's format") from None

    def country_of(self, address: str | None) -> str | None:
        try:
            # A proxy lists the client first.
            entry = self._database.get((address or "").partition(",")[0].strip())
        except ValueError:
            return None
        # MaxMind and DB-IP nest the code, and IPinfo does not.
        codes = (dig(entry, path) for path in (("country", "iso_code"), ("country_code",), ("country",)))
        return next((code for code in codes if isinstance(code, str) and code), None)
