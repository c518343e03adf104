"""Models a site's topics: how popular each is, which follows which, and which the same people read.

For the last, each history is a document and each topic a word in a latent Dirichlet allocation (Blei, Ng and Jordan,
2003), fitted by collapsed variational Bayes (CVB0; Asuncion and others, 2009). The latent dimensions are called themes
here, since "topic" is taken. Two topics are alike when they draw on the same themes.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trailcast.kernels.arrays import Arrays, Floats, Ints
from trailcast.kernels.compiling import compiled, inner
from trailcast.kernels.hash_table import aligned_zeros
from trailcast.kernels.lanes import maximum, operations_for, store, total
from trailcast.models.drift import steps

THEMES = 32
"""The latent dimensions of the LDA. More tell finer kinds of topic apart, and need more histories to fit."""
fill_themes, load_themes, _ = operations_for(THEMES)

_MOST_TOPICS = 8191
"""The topics that get a row of their own. More describe rare topics too, and enlarge every published fit."""
_TAG_MASK = 2**18 - 1
_PAIR_MASK = 2**15 - 1
"""These masks size the tables of tags and of pairs. Larger tables have fewer collisions, and fit CPU caches worse."""
_DISCOUNT = 0.9
"""The count that absolute discounting takes from each pair. More trusts rare pairs less, and popularity more."""
_LATELY = 12
"""A return to a topic counts if it is among this many latest steps. More leave fewer steps to return from."""
_ROUNDS = 10
"""The sweeps of CVB0. More come closer to convergence, and make a refit slower."""
# LDA's α and β, and the pseudo-count that pulls a topic's themes and loyalty towards the site's. Higher values resist
# the noise in short histories and rare topics, and make all topics look more alike.
_THEME_PRIOR, _TOPIC_PRIOR, _SHRINKAGE = 0.1, 0.05, 4.0


class TopicModel(NamedTuple):
    """Arrays by topic have a row for each of the commonest, and row 0 for all others."""

    rows: NDArray[np.uint16]
    """By the low bits of a topic's tag."""
    popularity: Floats
    reach: Floats
    """The share of histories that hold the topic."""
    loyalty: Floats
    """The chance that a visitor who has had the topic comes back to it."""
    theme_shares: Floats
    """The chance of each theme, given the topic."""
    rarity: Floats
    """One row: 1 over the chance of each theme."""
    unforeseen: Floats
    """The chance that the next topic is drawn by popularity alone."""
    pairs: Ints
    """A cache of pairs of rows, in which the commoner pair keeps a contested place."""
    follows: Floats
    """By place in that cache: the chance that the second topic follows the first, beyond `unforeseen`."""


@inner
def row_of(topics: TopicModel, tag: int) -> Any:
    return topics.rows[tag & _TAG_MASK]


@inner
def chance_after(topics: TopicModel, last: int, row: int) -> float:
    pair = _pair(last, row)
    followed = topics.follows[_place(pair)] * (topics.pairs[_place(pair)] == pair)
    return followed + topics.unforeseen[last] * topics.popularity[row]  # type: ignore[no-any-return]


def fit_topics(histories: NDArray[np.uint32]) -> Arrays:
    """Learn from rows of steps. The result is compact, for sending; `topics_from` makes it ready for use.

    Here half of the visitors alternate between topics 1 and 2, and the others between 3 and 4.

    >>> one, two, three, four = (steps.pack(tag << 40, pause=1, attention=1) for tag in (1, 2, 3, 4))
    >>> topics = topics_from(fit_topics(np.uint32([[one, two] * 8, [three, four] * 8] * 50)))
    >>> [round(float(chance_after(topics, int(row_of(topics, 1)), int(row_of(topics, tag)))), 2) for tag in (2, 3)]
    [1.0, 0.0]
    >>> themes = {tag: topics.theme_shares[row_of(topics, tag)] for tag in (1, 2, 3)}
    >>> bool(themes[1] @ themes[2] > 5 * themes[1] @ themes[3])
    True
    """
    tags, rows = _number(histories)
    size = len(tags) + 1
    arrives = (rows != 0) & (np.diff(rows, axis=1, append=0) != 0)
    arrivals = np.bincount(rows[arrives], minlength=size) + 0.5
    return {
        "tags": tags,
        "popularity": (arrivals / (arrivals.sum() + 8)).astype(np.float32),
        "theme_shares": _fit_themes(rows, size).astype(np.float16),
        **_fit_audiences(rows, size),
        **_fit_successions(rows, size),
    }


def topics_from(fitted: Arrays) -> TopicModel:
    rows = np.zeros(_TAG_MASK + 1, np.uint16)
    rows[fitted["tags"]] = np.arange(1, len(fitted["tags"]) + 1)
    theme_shares = aligned_zeros(fitted["theme_shares"].shape, np.float32)
    theme_shares[:] = fitted["theme_shares"]
    pairs, follows = np.zeros(_PAIR_MASK + 1, np.int64), np.zeros(_PAIR_MASK + 1, np.float32)
    places = _place(fitted["pairs"].astype(np.int64))
    pairs[places], follows[places] = fitted["pairs"], fitted["follows"]
    return TopicModel(
        rows,
        fitted["popularity"].copy(),
        fitted["reach"].copy(),
        fitted["loyalty"].copy(),
        theme_shares,
        np.reciprocal(theme_shares[:1]),
        fitted["unforeseen"].copy(),
        pairs,
        follows,
    )


@inner
def _pair(last: Any, row: Any) -> Any:
    return last * (_MOST_TOPICS + 1) + row


@inner
def _place(pair: Any) -> Any:
    return (pair * 0x9E3779B1 >> 17) & _PAIR_MASK


def _number(histories: NDArray[np.uint32]) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """The commonest tags, and the histories with each step replaced by its topic's row."""
    short = steps.tag(histories) & _TAG_MASK
    tags, counts = np.unique(short[histories != 0], return_counts=True)
    tags = tags[np.argsort(-counts, kind="stable")[:_MOST_TOPICS]].astype(np.int32)
    rows = np.zeros(_TAG_MASK + 1, np.int32)
    rows[tags] = np.arange(1, len(tags) + 1)
    return tags, rows[short] * (histories != 0)


def _fit_audiences(rows: NDArray[np.int32], size: int) -> Arrays:
    """Count the histories that hold each topic, and those that hold it both lately and earlier."""

    def holders(part: NDArray[np.int32]) -> Ints:
        return np.bincount(_distinct(part)[0], minlength=size)

    ever, earlier = holders(rows), holders(rows[:, _LATELY:])
    returned = holders(rows[:, :_LATELY]) + earlier - ever
    usual = (returned.sum() + 1) / (earlier.sum() + 2)
    return {
        "reach": ((ever + 0.5) / (len(rows) + 1)).astype(np.float32),
        "loyalty": ((returned + _SHRINKAGE * usual) / (earlier + _SHRINKAGE)).astype(np.float32),
    }


def _distinct(rows: NDArray[np.int32]) -> tuple[Ints, Ints]:
    """Return the distinct topics of each history in turn, and how many each has."""
    ordered = np.sort(rows, axis=1)
    is_first = np.diff(ordered, axis=1, prepend=0) != 0
    return ordered[is_first].astype(np.int64), is_first.sum(axis=1)


def _fit_successions(rows: NDArray[np.int32], size: int) -> Arrays:
    """First-order transitions, by absolute discounting."""
    last, following = rows[:, 1:], rows[:, :-1]
    pairs, counts = np.unique(_pair(last, following)[(last != 0) & (following != 0)], return_counts=True)
    sources = pairs // (_MOST_TOPICS + 1)
    departures = np.bincount(sources, counts, size) + 1
    kept = np.flatnonzero(counts > 1)
    kept = kept[np.argsort(counts[kept], kind="stable")][-_PAIR_MASK:]
    return {
        "unforeseen": ((np.bincount(sources, minlength=size) * _DISCOUNT + 1) / departures).astype(np.float32),
        "pairs": pairs[kept],
        "follows": ((counts[kept] - _DISCOUNT) / departures[sources[kept]]).astype(np.float32),
    }


def _fit_themes(rows: NDArray[np.int32], size: int) -> Floats:
    words, lengths = _distinct(rows)
    ends = np.cumsum(lengths)
    # Each history starts wholly in one theme.
    shares = aligned_zeros((len(words), THEMES), np.float32)
    first_themes = np.repeat(np.arange(len(rows)) % THEMES, lengths)
    shares[np.arange(len(words)), first_themes] = 1
    counts = aligned_zeros((size, THEMES), np.float32)
    counts[:] = np.bincount(words * THEMES + first_themes, minlength=counts.size).reshape(counts.shape)
    for _ in range(_ROUNDS):
        _reassign(
            words, ends, shares, counts, 1 / (counts.sum(axis=0, keepdims=True) + np.float32(_TOPIC_PRIOR * size))
        )
    overall = counts.sum(axis=0) + 1
    theme_shares = np.maximum(counts, 0) + _SHRINKAGE * overall / overall.sum()
    return np.maximum(theme_shares / theme_shares.sum(axis=1, keepdims=True), 1e-4)  # type: ignore[no-any-return]


@compiled
def _reassign(words: Ints, ends: Ints, shares: Floats, counts: Floats, scale: Floats) -> None:
    """Run one CVB0 sweep: share each topic of each history among the themes, given all the other assignments."""
    start = 0
    for end in ends:
        history = fill_themes(_THEME_PRIOR)
        for word in range(start, end):
            history += load_themes(shares, word)
        for word in range(start, end):
            own = load_themes(shares, word)
            others = maximum(load_themes(counts, words[word]) - own, 0.0)
            share = (others + _TOPIC_PRIOR) * (history - own) * load_themes(scale, 0)
            share = share * (1 / total(share))
            store(shares, word, share)
            store(counts, words[word], others + share)
        start = end
