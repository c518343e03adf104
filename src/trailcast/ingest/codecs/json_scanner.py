"""Validates JSON records, and finds where each holds the wanted values, without building any Python objects.

A parser would make Python objects of them, which costs about as much as predicting the event. Instead, the wanted key
paths are compiled into a trie of bytes. One pass over a record checks its grammar with an explicit stack, walks the
trie with each key, and notes where each wanted value starts and ends.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from trailcast.ingest.codecs import json_tokens as tokens
from trailcast.ingest.codecs.json_tokens import MALFORMED, byte_at, skip_space
from trailcast.ingest.formats.format import ANY_VERSION, KeyPath
from trailcast.ingest.verdicts import MAX_DEPTH, MAX_RECORD_BYTES, Mask
from trailcast.kernels.arrays import Bytes
from trailcast.kernels.compiling import compiled, inner
from trailcast.kernels.text import Text, span_of

_OBJECT, _ARRAY, _OBJECT_END, _ARRAY_END, _COLON, _COMMA = b"{[}]:,"
_UNWANTED, _ROOT = range(2)
_KEY_END = 256
_VERSION_BYTES = list(b"_0123456789")
_CAPITALS, _SMALL_LETTERS = slice(ord("A"), ord("Z") + 1), slice(ord("a"), ord("z") + 1)
_NODE, _CLOSER = range(2)
START, END = range(2)


class Found(NamedTuple):
    """The result of scanning a batch. Nodes are numbered as in `Scanner.nodes`."""

    is_sound: Mask
    """Whether each record is a well-formed object, within the limits."""
    spans: NDArray[np.int32]
    """`spans[node, record]` is the value's start and end within the record. The end is 0 if it is absent or null."""
    sizes: NDArray[np.int64]
    """For each node, an upper bound on the total bytes of its values, which sizes the column that they are copied
    to."""
    embeds_json: Mask
    """Whether each record has a string of JSON where an object is looked into, as warehouses' exports do."""


class _Trie(NamedTuple):
    steps: NDArray[np.int32]
    """`steps[state, byte]` is the next state. From an object's node, a key's bytes and then `_KEY_END` lead to the
    node of that key's value."""
    descendants: NDArray[np.int32]
    """For each node, how many nodes are nested within it. They are numbered directly after it."""


class _Scratch(NamedTuple):
    open: NDArray[np.int64]
    """The stack of open objects and arrays, outermost first: the node and the closing bracket of each."""
    key: Bytes
    """A buffer in which to unescape a key."""


class Scanner:
    """Finds the values at some key paths in JSON records. Each wanted path, and each prefix of one, is a *node*.

    A record's own keys also match in capitals, as Snowflake exports them.

    >>> import pyarrow as pa
    >>> from trailcast.kernels.text import text_of
    >>> scanner, record = Scanner([("page", "url")]), b'{"id": 7, "page": {"url": "/hats"}}'
    >>> found = scanner.scan(text_of(pa.array([record, b'{"page": '])))
    >>> start, end = found.spans[scanner.nodes["page", "url"], 0]
    >>> found.is_sound.tolist(), record[start:end]
    ([True, False], b'"/hats"')
    """

    def __init__(self, wanted: Iterable[KeyPath]) -> None:
        paths = sorted({path[:depth] for path in wanted for depth in range(len(path) + 1)})
        self.nodes = {path: node for node, path in enumerate(paths, _ROOT)}
        descendants = [sum(other[: len(path)] == path for other in paths) - 1 for path in paths]
        self._trie = _Trie(_steps_to(self.nodes), np.array([0, *descendants], np.int32))
        self._scratch = _Scratch(np.empty((MAX_DEPTH + 1, 2), np.int64), np.empty(MAX_RECORD_BYTES, np.uint8))

    def scan(self, payloads: Text) -> Found:
        nodes, records = len(self._trie.descendants), len(payloads.offsets) - 1
        spans, sizes = np.zeros((nodes, records, 2), np.int32), np.zeros(nodes, np.int64)
        found = Found(np.empty(records, bool), spans, sizes, np.zeros(records, bool))
        _scan(payloads, self._trie, self._scratch, found)
        return found


def _steps_to(nodes: dict[KeyPath, int]) -> NDArray[np.int32]:
    """Build the trie's table of transitions. The states within keys are numbered after the nodes."""
    keys = {path: path[-1].removesuffix(ANY_VERSION).encode() for path in nodes if path}
    unused = _ROOT + len(nodes)
    steps = np.full((unused + sum(map(len, keys.values())), _KEY_END + 1), _UNWANTED, np.int32)
    outermost = set()
    for path, key in keys.items():
        state = nodes[path[:-1]]
        for byte in key:
            if len(path) == 1:
                outermost.add(state)
            if steps[state, byte] == _UNWANTED:
                steps[state, byte], unused = unused, unused + 1
            state = steps[state, byte]
        steps[state, _KEY_END] = nodes[path]
        if path[-1].endswith(ANY_VERSION):
            steps[state, _VERSION_BYTES] = state
    for state in outermost:
        np.copyto(steps[state, _CAPITALS], steps[state, _SMALL_LETTERS], where=steps[state, _CAPITALS] == _UNWANTED)
    return steps


@compiled
def _scan(payloads: Text, trie: _Trie, scratch: _Scratch, found: Found) -> None:
    for record in range(len(found.is_sound)):
        text = payloads.data[span_of(payloads, record)]
        is_object = len(text) <= MAX_RECORD_BYTES and byte_at(text, skip_space(text, 0)) == _OBJECT
        found.is_sound[record] = is_object and _scan_record(text, record, trie, scratch, found)


@inner
def _scan_record(text: Bytes, record: int, trie: _Trie, scratch: _Scratch, found: Found) -> bool:
    """Note the spans of one record's wanted values, and return whether it is well-formed.

    Each iteration reads a key if there is one, the start of a value, and any brackets that close after it.
    """
    at, depth, node, around = 0, 0, _ROOT, scratch.open
    while True:
        if depth > 0:
            at, node = _member(text, at, around[depth, _NODE], around[depth, _CLOSER], trie, scratch.key)
        at = skip_space(text, at)
        first = byte_at(text, at)
        if node != _UNWANTED:
            node = _note_start(found, trie, node, record, text, at)
        if first in (_OBJECT, _ARRAY):
            if depth == MAX_DEPTH:
                return False
            at, depth = skip_space(text, at + 1), depth + 1
            around[depth, _NODE], around[depth, _CLOSER] = node, _OBJECT_END if first == _OBJECT else _ARRAY_END
            if byte_at(text, at) != around[depth, _CLOSER]:
                continue
        else:
            end = tokens.end_of_scalar(text, at)
            _note_end(found, _UNWANTED if tokens.is_null(text, at) or end >= MALFORMED else node, record, end)
            at = skip_space(text, end)
        while depth > 0 and byte_at(text, at) == around[depth, _CLOSER]:
            _note_end(found, around[depth, _NODE], record, at + 1)
            at, depth = skip_space(text, at + 1), depth - 1
        if depth == 0 or byte_at(text, at) != _COMMA:
            return depth == 0 and at == len(text)
        at += 1


@inner
def _member(text: Bytes, at: int, parent: int, closer: int, trie: _Trie, key: Bytes) -> tuple[int, int]:
    """Read the next member's key, unless in an array, and return the position and the node of its value."""
    if closer == _ARRAY_END:
        return at, _UNWANTED
    start = skip_space(text, at)
    end = tokens.end_of_string(text, start)
    colon = skip_space(text, end)
    if byte_at(text, colon) != _COLON:
        return MALFORMED, _UNWANTED
    state = parent
    if parent != _UNWANTED:
        is_plain = tokens.end_of_plain(text, start + 1) == end - 1
        for byte in text[start + 1 : end - 1] if is_plain else key[: tokens.unescape(text, start, key, 0)]:
            state = trie.steps[np.uint64(state), byte]
    return colon + 1, int(np.int64(trie.steps[state, _KEY_END]))


@inner
def _note_start(found: Found, trie: _Trie, node: int, record: int, text: Bytes, at: int) -> int:
    """Note where a wanted value starts, and return its node. A repeated key replaces its earlier value, unless it is
    null or an empty list, as are the columns for the other versions of a schema."""
    first, second = byte_at(text, at), byte_at(text, at + 1)
    if found.spans[node, record, END]:
        if tokens.is_null(text, at) or (first == _ARRAY and second == _ARRAY_END):
            return _UNWANTED
        for within in range(node, node + trie.descendants[node] + 1):
            found.spans[within, record, END] = 0
    if first == tokens.QUOTE and second == _OBJECT and trie.descendants[node]:
        found.embeds_json[record] = True
    found.spans[node, record, START] = at
    return node


@inner
def _note_end(found: Found, node: int, record: int, end: int) -> None:
    if node != _UNWANTED:
        found.spans[node, record, END] = end
        found.sizes[node] += end - found.spans[node, record, START]
