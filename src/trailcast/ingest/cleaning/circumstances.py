"""The explicit contexts of each event, its numbers, and the background of its user."""

import logging
import re
from functools import cache, lru_cache, partial
from unicodedata import normalize

import numpy as np
import pyarrow as pa

from trailcast.config.input import InputSettings
from trailcast.ingest.cleaning.fields import Fields
from trailcast.ingest.cleaning.geography import AddressBook, locate_country
from trailcast.ingest.cleaning.text import CACHE_SIZE, Distinct, first_filled
from trailcast.ingest.cleaning.traffic import device_of
from trailcast.schemas.events import BACKGROUND_CATEGORIES, BACKGROUND_NUMBERS, NUMBERS, context_column, number_column

log = logging.getLogger(__name__)

_COUNTRY, _CONTINENT, _DEVICE = map(context_column, ("country", "continent", "device"))
_PLAIN_NUMBER = re.compile(r"\d{1,15}(\.\d+|,\d\d?)?([eE][+-]?0?\d)?", re.ASCII)
_GROUPED_NUMBER = re.compile(  # 1,234.5 and 1.234,5 and 1 234,5
    r"([1-9]\d{0,2}(?P<mark>[,. '])\d{3}(?:(?P=mark)\d{3}){0,3})(?:(?!(?P=mark))[.,](\d+))?", re.ASCII
)


class CircumstanceReader:
    def __init__(self, settings: InputSettings) -> None:
        self._names = (*BACKGROUND_CATEGORIES, *map(context_column, settings.all_contexts))
        self._numbers = (*NUMBERS, *map(number_column, settings.numbers))
        database = settings.geoip_database
        self.country_of = lru_cache(CACHE_SIZE)(AddressBook(database).country_of) if database else None

    def read(self, fields: Fields, addresses: pa.Array | None, agents: pa.Array | None) -> dict[str, pa.Array | None]:
        columns = {name: fields.optional(name) for name in self._names if name in fields}
        country = columns.get(_COUNTRY)
        if self.country_of and addresses is not None:
            country = first_filled(country, Distinct(addresses, self.country_of).text())
        if country is not None:
            places = Distinct(country, locate_country)
            columns[_COUNTRY] = places.text(lambda place: place.country)
            columns[_CONTINENT] = first_filled(columns.get(_CONTINENT), places.text(lambda place: place.continent))
        if agents is not None:
            columns[_DEVICE] = first_filled(columns.get(_DEVICE), Distinct(agents, device_of).text())
        for name in self._numbers:
            if (text := fields.optional(name, strict=name in BACKGROUND_NUMBERS)) is not None:
                numbers = Distinct(text, partial(_number, name)).numbers(np.float32)
                columns[name] = pa.array(numbers, from_pandas=True)  # NaN becomes null
        return columns


def _number(name: str, text: str | None) -> float:
    if text is None:
        return np.nan
    text = normalize("NFKC", text)
    if name not in NUMBERS and text.startswith("-") and text[1:2].isdigit():  # only the site's own may be negative
        return -_number(name, text[1:])
    if _PLAIN_NUMBER.fullmatch(text):
        return float(text.replace(",", "."))
    if grouped := _GROUPED_NUMBER.fullmatch(text):
        whole, mark, fraction = grouped.groups()
        return float(f"{whole.replace(mark, '')}.{fraction or 0}")
    _warn_once(name.removeprefix(number_column("")))
    return np.nan


@cache
def _warn_once(name: str) -> None:
    log.warning(f"Some values of {name} are not plain numbers, such as 42 or 1234.5, and are taken as unknown.")
