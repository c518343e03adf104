"""The keys of items, which never equal an action's, even where both have one name. Stored state holds them."""

import numpy as np
import pyarrow as pa

from trailcast.kernels.arrays import Bytes, Key, Keys
from trailcast.kernels.compiling import compiled, inner
from trailcast.kernels.json_writer import literal
from trailcast.kernels.keys import combine, hash_name
from trailcast.kernels.text import Text, span_of, text_of

_URL_BIT = 2
_ITEM = 30
_HTTP, _HTTPS, _WWW, _INDEX = map(literal, ("http://", "https://", "www.", "/index."))
_EXTENSION_BYTES = (3, 4)
_SLASH = ord("/")


def item_keys_of(column: pa.Array) -> Keys:
    """The key of each product id or URL; 0 for a missing one.

    A URL's scheme, `www.`, `index.html` and last slash do not count.

    >>> hat, same, other = item_keys_of(pa.array(["https://www.shop.example/hat/", "http://shop.example/hat", "hat"]))
    >>> bool(hat == same), is_url(hat), is_url(other)
    (True, True, False)
    """
    keys = np.zeros(len(column), np.int64)
    if column.null_count < len(column):
        _hash_all(text_of(column), keys)
    return keys


@inner
def is_url(item: Key) -> bool:
    return bool(item & _URL_BIT)


@inner
def is_product(item: Key) -> bool:
    return bool(item != 0 and not is_url(item))


@compiled
def _hash_all(text: Text, keys: Keys) -> None:
    for row in range(len(keys)):
        name = text.data[span_of(text, row)]
        start = max(_prefix_length(name, _HTTP), _prefix_length(name, _HTTPS))
        if start > 0 or (len(name) > 0 and name[0] == _SLASH):
            start += _prefix_length(name[start:], _WWW)
            keys[row] = combine(hash_name(name[start : _end_of_page(name)]), _ITEM) | _URL_BIT
        elif len(name) > 0:
            keys[row] = combine(hash_name(name), _ITEM) & ~_URL_BIT


@inner
def _end_of_page(url: Bytes) -> int:
    for extension in _EXTENSION_BYTES:
        end = len(url) - len(_INDEX) - extension
        if end >= 0 and _prefix_length(url[end:], _INDEX):
            return end
    return len(url) - int(url[-1] == _SLASH)


@inner
def _prefix_length(name: Bytes, prefix: Bytes) -> int:
    """The prefix's length if the name starts with it, and otherwise 0."""
    for index in range(len(prefix)):
        if index == len(name) or name[index] != prefix[index]:
            return 0
    return len(prefix)
