"""What one shard sends to the inboxes, under which key, and what its checkpoint says of that."""

from collections.abc import Callable, Mapping

from trailcast.kernels.arrays import Flags
from trailcast.schemas.events import Events
from trailcast.streams.kafka.changelog.checkpoint import FOREVER, ShardCheckpoint, has_processed
from trailcast.streams.kafka.repartition import handovers, inbox
from trailcast.streams.kafka.repartition.router import Router, as_links, only
from trailcast.streams.kafka.repartition.watermarks import is_live


class Outbox:
    """Sources go by their names in the checkpoint. `checkpoints` holds the last that each shard has committed."""

    def __init__(
        self,
        shard: int,
        shards: int,
        checkpoint: ShardCheckpoint,
        checkpoints: Mapping[int, ShardCheckpoint],
        send: Callable[[int, bytes, bytes], None],
    ) -> None:
        self._shard, self._checkpoint, self._checkpoints, self._send = shard, checkpoint, checkpoints, send
        self.router = Router(shards, self._send_counted)
        self._newly_held: set[str] = set()

    def must_hold(self, source: str) -> bool:
        """Whether the keyed events that a source has just given must wait for joins.

        They must while they are old, since any other shard may be hours behind. When the source has come to the
        present, it pauses until those that wait are through, so that no later one overtakes them. Meanwhile it holds
        no merge back.
        """
        progress = self._checkpoint.sources[source]
        if not self._checkpoint.has_devices:
            return False
        if not is_live(progress.watermark):
            return True
        if is_holding := self._is_holding(source):
            progress.watermark = FOREVER
        return is_holding

    def is_paused(self, source: str) -> bool:
        return self._checkpoint.sources[source].watermark == FOREVER and self._is_holding(source)

    def forward(self, source: str, events: Events, in_order: Flags, are_held: bool) -> None:
        """Send events to their visitors' shards. `are_held` is what `must_hold` returned."""
        events, to_merge = handovers.with_fields(events), ~in_order | are_held
        if are_held and in_order.any():
            self._newly_held.add(source)
        self.router.add(inbox.IN_ORDER, only(events, ~to_merge))
        key = inbox.HELD if self._checkpoint.has_devices else inbox.MERGE
        self.router.add(key + source.encode(), only(events, to_merge), source)
        self._checkpoint.totals.forwarded_events += len(events)

    def send_home(self, source: str, events: Events) -> None:
        """Send known users' events to their home shards: to be joined or, if they have both ids, to link those."""
        is_old = not is_live(self._checkpoint.sources[source].watermark)
        self.router.add(inbox.PEOPLE, handovers.with_fields(as_links(events)), source * is_old, is_awaited=is_old)
        self._checkpoint.totals.forwarded_events += events["anonymous_id"].null_count

    def pass_on(self, rows: Events) -> None:
        """Send joined events, or handovers, to their devices' shards."""
        if len(rows):
            self.router.add(inbox.HELD, rows, is_awaited=not is_live(rows["timestamp"][0].as_py()))

    def note_ends(self, ends: dict[int, int]) -> None:
        """Record where each inbox ends, as far as the broker has confirmed what was forwarded."""
        self._checkpoint.forwarded |= ends
        self._checkpoint.asked |= {shard: ends[shard] for shard in self.router.asked}
        for source in self._newly_held:
            self._checkpoint.sources[source].held = dict(ends)
        self.router.asked, self.router.is_awaited, self._newly_held = set(), False, set()

    def _is_holding(self, source: str) -> bool:
        """Whether any of the source's keyed events still wait for joins."""
        progress = self._checkpoint.sources[source]
        if progress.held and has_processed(self._checkpoints, progress.held):
            progress.held = {}
        return bool(progress.held) or source in self._newly_held

    def _send_counted(self, shard: int, key: bytes, value: bytes) -> None:
        if key == inbox.PEOPLE:
            number = self._checkpoint.people_sent[shard] = self._checkpoint.people_sent.get(shard, 0) + 1
            key += b"%d/%d" % (self._shard, number)
        self._send(shard, key, value)
