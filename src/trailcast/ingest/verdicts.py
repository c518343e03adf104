"""Why a record gave no event, and the limits on what a record may hold."""

from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

MAX_RECORD_BYTES = 1 << 20
MAX_EVENTS_IN_RECORD = 5000
MAX_DEPTH = 512
MAX_ID_BYTES = 512
MAX_NAME_BYTES = 2048

RejectKind: TypeAlias = Literal[
    "empty",
    "too_large",
    "unreadable",
    "unsupported_format",
    "unknown_schema",
    "wrong_type",
    "too_long",
    "missing_user",
    "missing_action",
    "bad_timestamp",
    "unknown_behaviour",
    "rejected_by_sender",
]
DropKind: TypeAlias = Literal[
    "consent", "bot", "failed_request", "redirect", "not_navigation", "asset", "data_call", "prefetch"
]
"""A row that has several reasons is counted under the first here."""
Mask: TypeAlias = NDArray[np.bool_]


@dataclass(frozen=True)
class Reject:
    """A fault in the record, which its sender should hear of."""

    kind: RejectKind
    reason: str


@dataclass(frozen=True)
class Drop:
    """A sound record that is left out on purpose."""

    kind: DropKind


Verdict: TypeAlias = Reject | Drop


class Verdicts:
    """Collects the reason, if any, for which each row of a batch is rejected or dropped.

    A row's first reject stands, but a drop overrules it: nobody needs to hear of the faults of a bot's
    events, and a refusal of consent covers the rejected output too.
    """

    def __init__(self, rows: int) -> None:
        self.rows = rows
        self.rejects: dict[int, Reject] = {}
        self._drops: dict[DropKind, Mask] = {}
        self._dropped = np.zeros(rows, bool)

    def give(self, verdict: Verdict, where: Mask) -> None:
        if isinstance(verdict, Reject):
            for row in where.nonzero()[0].tolist():
                self.reject(row, verdict)
        elif np.count_nonzero(where):
            self._drops[verdict.kind] = self._drops.get(verdict.kind, np.False_) | where
            self._dropped |= where

    @property
    def drops(self) -> dict[str, Mask]:
        drops, left = dict[str, Mask](), self._dropped
        for kind in sorted(self._drops, key=get_args(DropKind).index):
            if (rows := self._drops[kind] & left).any():
                drops[kind], left = rows, left & ~rows
        return drops

    def reject(self, row: int, reject: Reject) -> None:
        self.rejects.setdefault(row, reject)

    def rejected(self) -> dict[int, Reject]:
        return {row: reject for row, reject in self.rejects.items() if not self._dropped[row]}

    def accepted(self) -> Mask:
        accepted = ~self._dropped
        accepted[list(self.rejects)] = False
        return accepted
