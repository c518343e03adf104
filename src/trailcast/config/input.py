"""`[input]`: how records become events."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field, FilePath, SecretStr, model_validator

from trailcast.config.section import Section

STANDARD_BEHAVIOURS = ("click", "scroll", "bookmark", "save", "cart", "buy")
CART, BUY = map(STANDARD_BEHAVIOURS.index, ("cart", "buy"))
MAX_NUMBERS = 4
EVENT_ROLES = ("page", "product", "remove", "evidence", "ignore")
PERSONAL_FIELDS = ("ip", "region", "gender", "marriage", "education", "age", "income")
FIELDS = (
    *("user_id", "anonymous_id", "session_id", "event_id", "timestamp"),
    *("action", "url", "host", "event", "topic", "behaviour", "navigation", "item", "value", "site"),
    *("country", "continent", "device", "user_agent", "status", "method", "consent", "bot"),
    *("date", "query", "forwarded_for", "purpose", "content_type"),
    *PERSONAL_FIELDS,
)
"""What a mapping may fill."""
_MOST_COLUMNS = 10_000
_POSITION = re.compile(r"#\d{1,5}$")


def _known_encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ValueError(f"there is no text encoding called {name!r}") from None
    return name


def column_at(position: int) -> str:
    """The name of a column in a table with no header."""
    if not 1 <= position <= _MOST_COLUMNS:
        raise ValueError(f"columns count from 1 to {_MOST_COLUMNS:,}, so there is no column {position}")
    return f"#{position}"


_OneOrMore = BeforeValidator(lambda given: (given,) if isinstance(given, str | int) else given)
_Key = Annotated[str, Field(pattern=r'^[^"\\\x00-\x1f]+$')]
_KeyOrPosition = Annotated[_Key, BeforeValidator(lambda key: column_at(key) if isinstance(key, int) else key)]


class SourceSettings(Section):
    format: Literal[
        "auto",
        "native",
        "segment",
        "rudderstack",
        "snowplow",
        "ga4",
        "amplitude",
        "posthog",
        "mixpanel",
        "caddy",
        "w3c",
    ] = "auto"
    """The format of JSON records and of tables. `auto` tells them apart by their fields."""
    fields: dict[str, Annotated[tuple[_KeyOrPosition, ...], _OneOrMore]] = Field(default_factory=dict)
    """Where each field of an event is found: a column or a dotted path, or a list of which the first filled one
    counts. For example `{ user_id = "visitor.id", url = "page" }`. In a table with no header, a number is a
    column's position, from 1."""

    @property
    def width(self) -> int:
        """The last position that is mapped, or 0 if columns go by name."""
        return max((int(key[1:]) for keys in self.fields.values() for key in keys if _POSITION.match(key)), default=0)


class InputSettings(SourceSettings):
    sources: dict[str, SourceSettings] = Field(default_factory=dict)
    """A `format` and `fields` of their own for some topics or files, by name. `*` matches anything."""
    catalogue: Path | None = None
    """A file that lists the site's items, as `--catalogue` does. Workers ignore it if `kafka.catalogue` is set."""
    behaviours: tuple[str, ...] = Field(default=(), max_length=200)
    """Behaviours that events may name, besides the standard ones."""
    contexts: tuple[_Key, ...] = ()
    """Fields to use as explicit contexts, besides `country`, `continent` and `device`."""
    numbers: tuple[_Key, ...] = Field(default=(), max_length=MAX_NUMBERS)
    """Numeric fields from which to predict leaving and goals, such as `["basket_total"]`."""
    events: dict[str, str] = Field(default_factory=dict)
    """What a tracker's event means, by its name: a behaviour, `page`, `product` (a view of one), `remove` (from
    the cart), `evidence` or `ignore`."""
    topics: dict[str, Annotated[tuple[str, ...], _OneOrMore]] = Field(default_factory=dict)
    """The actions and URL patterns of each concept, for events that name no topic. `/` nests concepts."""
    topic_depth: int | None = Field(default=None, ge=1)
    """How many levels of a nested concept make the topic. By default, all."""
    url_rules: dict[re.Pattern[str], str] = Field(default_factory=dict)
    """Regular expressions for whole paths, each with the path that stands for its matches. One may also name the
    host, the query and the fragment. They override the grouping of ids."""
    exact_urls: bool = False
    """Make each URL an action of its own, with its ids and its query. Only tracking parameters are dropped."""
    drop_bots: bool = True
    """Leave out the events of known crawlers."""
    placeholder_ids: tuple[str, ...] = ()
    """Ids that stand for nobody, besides `undefined`, `null` and the like."""
    consent_categories: tuple[str, ...] = ("analytics", "statistics", "performance", "personalization")
    """The site's consent categories that cover trailcast. An event that refuses any of them is left out."""
    id_secret: SecretStr | None = Field(default=None, min_length=16)
    """The key of the hash that turns an IP address into an id. By default a random one, kept with the state."""
    geoip_database: FilePath | None = None
    """A database in MaxMind's format, which gives the country of events that have only an IP address."""
    time_format: str | None = None
    """A `strptime` format, for times such as `01/02/2026 15:04` that can be read in two ways. For numbers:
    `spreadsheet` for serial dates, or `seconds` for small numbers that look like those."""
    timezone: ZoneInfo | None = None
    """The zone of times that name none, such as `Europe/Warsaw`. By default UTC."""
    encoding: Annotated[str, AfterValidator(_known_encoding)] = "utf-8"
    """The encoding of text files, such as `cp1252` or `utf-16`."""
    redact_rejected: bool = True
    """Remove personal details from the copy of a record in the rejected output."""

    @property
    def all_behaviours(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(STANDARD_BEHAVIOURS + self.behaviours))

    @property
    def all_contexts(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(("country", "continent", "device", *self.contexts)))

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        for fields in (self.fields, *(source.fields for source in self.sources.values())):
            if unknown := sorted(fields.keys() - {*FIELDS, *self.contexts, *self.numbers}):
                raise ValueError(f"fields: an event has no field {unknown[0]!r}; choose from {', '.join(FIELDS)}")
        meanings = self.all_behaviours + EVENT_ROLES
        if unknown := sorted(set(self.events.values()) - set(meanings)):
            raise ValueError(f"events: {unknown[0]!r} is not one of {', '.join(meanings)}")
        taken = (*FIELDS, *self.contexts)
        if repeated := [name for name in self.numbers if name in taken or self.numbers.count(name) > 1]:
            raise ValueError(f"numbers: {repeated[0]!r} already names a field; choose another name, and map it")
        if personal := sorted(set(self.contexts) & set(PERSONAL_FIELDS)):
            raise ValueError(f"contexts: {personal[0]!r} is personal, and contexts are named in the outputs")
        return self

    @model_validator(mode="after")
    def _check_url_rules(self) -> Self:
        for pattern, replacement in self.url_rules.items():
            try:
                pattern.sub(replacement, "")
            except (re.error, IndexError) as error:
                raise ValueError(f"url_rules: {replacement!r}: {error}") from None
        return self
