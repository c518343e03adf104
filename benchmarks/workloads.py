"""The events that are measured, as tables of Kafka keys and JSON values, in time order."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pyarrow as pa

from trailcast.simulator import Shop

EVENTS_PER_VISIT = 14
BROWSER = "Mozilla/5.0 (Macintosh; Intel Mac OS X 10_15_7) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/126.0.0.0 Safari/537.36"  # noqa: E501


@dataclass(frozen=True)
class Workload:
    name: str
    records: pa.Table
    """`key` and `value`."""

    def __len__(self) -> int:
        return len(self.records)

    @property
    def keyed(self) -> bool:
        return self.records["key"].null_count == 0

    def write(self, path: Path) -> Path:
        """As JSON Lines."""
        with path.open("w", encoding="utf-8") as file:
            for batch in self.records.to_batches(10_000):
                file.writelines(value + "\n" for value in batch["value"].to_pylist())
        return path


def public(file: Path, events: int) -> pa.Table:
    source = f"from read_csv('{file}', types = {{user_id: varchar, action: varchar}}) limit {events}"
    return _query(f"select user_id as key, to_json(event) as value from ({source}) event")


def shop(events: int) -> pa.Table:
    return _query("select user_id as key, to_json(events) as value from events", _simulate(events))


def unkeyed(events: int) -> pa.Table:
    records = shop(events)
    return records.set_column(0, "key", pa.nulls(len(records), pa.string()))


def wide(events: int) -> pa.Table:
    """A shop with 100,000 actions, where each pair of clicks is another user's."""
    return _query(
        """
        with renamed as (
            select user_id || '-' || (row_number() over (partition by user_id order by timestamp) - 1) // 2 as user_id,
                   event_id, timestamp, action, topic, behaviour, country, device
            from events)
        select user_id as key, to_json(renamed) as value from renamed order by timestamp
        """,
        _simulate(events, visits=1, actions=100_000, topics=3000),
    )


def segment(events: int) -> pa.Table:
    """The shop as Segment's page calls, of about 1 KB."""
    return _query(
        f"""
        with calls as (
            select *, md5(user_id)::uuid::varchar as visitor, '/' || action as path,
                   strftime(epoch_ms(timestamp), '%Y-%m-%dT%H:%M:%S.%gZ') as time,
                   {{path: path, referrer: 'https://shop.example/', search: '', title: action || ' | The Example Shop',
                     url: 'https://shop.example' || path}} as page
            from events)
        select visitor as key, to_json({{
            anonymousId: visitor, userId: user_id, messageId: 'ajs-next-' || md5(event_id), type: 'page',
            channel: 'client', integrations: {{"All": true}}, properties: page, version: 2,
            context: {{ip: '192.0.2.' || hash(user_id) % 256, locale: 'en-GB', timezone: 'Europe/London', page: page,
                      library: {{name: 'analytics.js', version: 'next-1.70.0'}}, userAgent: '{BROWSER}'}},
            originalTimestamp: time, sentAt: time, receivedAt: time, timestamp: time}}) as value
        from calls
        """,
        _simulate(events),
    )


def endless(users: int, first_user: int = 0) -> pa.Table:
    """Two clicks by each user, of which the second is on an action never seen before."""
    return _query(
        f"""
        select 'u' || n // 2 as key, to_json({{
            user_id: key, event_id: 'e' || n, timestamp: {Shop().start} + n * 10,
            action: if(n % 2 = 0, 'page-' || hash(n) % 1000, 'item-' || n)}}) as value
        from range({2 * first_user}, {2 * (first_user + users)}) numbers(n)
        """
    )


def logged_in(users: int, first_user: int = 0, start: int = Shop().start) -> pa.Table:
    """One click by each known user, on a device of their own, a millisecond apart."""
    return _query(
        f"""
        select 'd' || n as key, to_json({{
            anonymous_id: key, user_id: 'u' || n, event_id: 'e' || n, timestamp: {start} + n - {first_user},
            action: 'page-' || hash(n) % 100}}) as value
        from range({first_user}, {first_user + users}) numbers(n)
        """
    )


PUBLIC_EVENTS = {"msnbc": 948_674, "eshop": 165_474, "diginetica": 982_961, "yoochoose64": 557_248, "taobao": 39_288}
SIMULATED: dict[str, tuple[Callable[[int], pa.Table], int]] = {
    "shop": (shop, 500_000),
    "wide": (wide, 2_000_000),
    "segment": (segment, 300_000),
    "unkeyed": (unkeyed, 500_000),
}


def _simulate(events: int, visits: int = 10, **shape: int) -> pa.Table:
    users = int(1.2 * events / EVENTS_PER_VISIT / visits) + 20
    return Shop(users=users, visits=visits, **shape).table().slice(0, events)


def _query(sql: str, events: pa.Table | None = None) -> pa.Table:
    with duckdb.connect() as database:
        if events is not None:
            database.register("events", events)
        return database.sql(sql).arrow().read_all()
