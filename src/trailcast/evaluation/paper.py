"""The protocol of Kiseleva et al., "Predicting Current User Intent with Contextual Markov Models", section VI.

Sessions are split 80/20 at random, several times. For each context, local models (one for each category) and the global
model are trained on the first part, and compared by the accuracy of their first choices on the second. A context helps
if its gain is significant by `resampled_p_value`, after Holm's correction.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from trailcast.config import Settings
from trailcast.evaluation.metrics import Estimate, Samples, holm, resampled_p_value
from trailcast.evaluation.recording import Log
from trailcast.evaluation.split import TEST_SHARE, Splitter, sample_paths
from trailcast.kernels.arrays import Flags, Keys
from trailcast.models.next_action import PAPER_PREDICTORS
from trailcast.models.trail import CLUSTER, COMMUNITY, FOUND_CONTEXTS

SIGNIFICANCE = 0.05
FEWEST_SESSIONS = 50
_SMALLEST_RANDOM_CATEGORY = 100
_CATEGORIES_SHOWN = 8
_TYPICAL_ACTIONS = 4


@dataclass(frozen=True)
class Comparison:
    """One predictor's local models against its global model, on the same test steps."""

    local: Estimate
    overall: Estimate
    improvement: float
    """Relative to the global model's accuracy."""


@dataclass(frozen=True)
class Category:
    name: str
    share: float
    """The share of the test steps that fall in this category."""
    typical_actions: list[str]
    predictors: dict[str, Comparison]


@dataclass(frozen=True)
class Context:
    """The results for one context, as in the paper's Tables I and II."""

    name: str
    categories: list[Category]
    weighted_sum: dict[str, Comparison]
    """For each predictor, the accuracy over all categories, weighted by their shares (the paper's Equation 6)."""
    p_values: dict[str, float]
    """For each predictor, the p-value of its gain or loss, adjusted for all the comparisons made."""

    def effect(self, predictor: str) -> int:
        """1 for a significant gain, -1 for a significant loss, else 0."""
        return int(np.sign(self.weighted_sum[predictor].improvement)) * (self.p_values[predictor] < SIGNIFICANCE)

    @property
    def helps(self) -> list[str]:
        return [predictor for predictor in self.p_values if self.effect(predictor) > 0]


@dataclass(frozen=True)
class RandomSplit:
    """A point of the paper's Figure 3: the accuracy with `sessions` training sessions in each random category."""

    sessions: int
    accuracy: dict[str, Estimate]


@dataclass(frozen=True)
class PaperResults:
    sessions: int
    repeats: int
    modularity: Estimate
    overall: dict[str, Estimate]
    contexts: list[Context]
    random_splits: list[RandomSplit]


@dataclass(frozen=True)
class _Trial:
    """One context's results on one split."""

    categories: Keys
    local: Flags
    overall: Flags
    """Whether each predictor's global model guessed each test step. `local` holds the same for its local models."""


def run_protocol(
    log: Log, settings: Settings, sessions: int, repeats: int, seed: int, begin: Callable[[str], None]
) -> PaperResults | None:
    """Run the protocol on a sample of up to `sessions` sessions. Return None if too few have two or more steps.

    `begin` is called with the name of each repeat as it starts.
    """
    random = np.random.default_rng(seed)
    paths = sample_paths(log, sessions, random)
    if np.count_nonzero(paths.action == 0) < FEWEST_SESSIONS:
        return None
    splitter, names = Splitter(paths, log.names, settings, random), (*FOUND_CONTEXTS, *settings.input.all_contexts)
    trials: dict[int, list[_Trial]] = defaultdict(list)
    accuracies: dict[int, list[Samples]] = defaultdict(list)
    typical: dict[int, list[str]] = {}
    modularities = []
    for repeat in range(repeats):
        begin(f"Split {repeat + 1} of {repeats}")
        splitter.split()
        overall = _try(splitter, np.zeros_like(paths.action))
        accuracies[1].append(overall.mean(axis=1))
        for context, categories in enumerate(splitter.categories.T[: len(names)]):
            divides = len(np.unique(categories[paths.action != 0])) > 1
            local = _try(splitter, categories) if divides else overall
            trials[context].append(_Trial(categories[splitter.questions], local, overall))
        for ways in _halvings(splitter.training_sessions):
            accuracies[ways].append(_try(splitter, splitter.rank % ways + 1).mean(axis=1))
        typical = _typical_actions(splitter, settings.model.min_visitors, known=typical) | typical
        modularities.append(splitter.communities.fitted["modularity"])
    contexts = [_summarise(name, trials[index], splitter.names, typical) for index, name in enumerate(names)]
    curve = [RandomSplit(splitter.training_sessions // ways, _estimates(runs)) for ways, runs in accuracies.items()]
    contexts = _adjusted([context for context in contexts if len(context.categories) > 1])
    modularity = Estimate.of(np.array(modularities))
    return PaperResults(splitter.sessions, repeats, modularity, curve[0].accuracy, contexts, curve)


def _try(splitter: Splitter, categories: Keys) -> Flags:
    """Return whether each predictor guesses each test step, when its models are split by these categories."""
    splitter.put_on_trial(categories)
    with ThreadPoolExecutor() as threads:
        return np.array(list(threads.map(splitter.hits, PAPER_PREDICTORS)))


def _halvings(sessions: int) -> list[int]:
    """Return the numbers of random categories to try: 2, 4, 8 and so on, until each has under a hundred sessions."""
    return [2**power for power in range(1, (sessions // _SMALLEST_RANDOM_CATEGORY).bit_length() + 1)]


def _estimates(runs: Sequence[Samples]) -> dict[str, Estimate]:
    return {name: Estimate.of(values) for name, values in zip(PAPER_PREDICTORS, np.transpose(runs), strict=True)}


def _summarise(name: str, trials: list[_Trial], names: dict[int, str], typical: dict[int, list[str]]) -> Context:
    keys, steps = np.unique(np.concatenate([trial.categories for trial in trials]), return_counts=True)
    largest = keys[np.argsort(-steps, kind="stable")].tolist()
    groups = [(names[key] if key else "(none)", [key]) for key in largest[:_CATEGORIES_SHOWN]]
    if others := largest[_CATEGORIES_SHOWN:]:
        groups.append((f"({len(others)} more)", others))
    categories = [
        Category(
            label,
            share=float(steps[np.isin(keys, members)].sum() / steps.sum()),
            typical_actions=typical.get(members[0], []) if len(members) == 1 else [],
            predictors=_compare(trials, members),
        )
        for label, members in groups
    ]
    gains = np.array([trial.local.mean(axis=1) - trial.overall.mean(axis=1) for trial in trials]).T
    p_values = {name: resampled_p_value(gain, TEST_SHARE) for name, gain in zip(PAPER_PREDICTORS, gains, strict=True)}
    return Context(name, categories, _compare(trials, largest), p_values)


def _compare(trials: list[_Trial], categories: list[int]) -> dict[str, Comparison]:
    parts = [(trial, steps) for trial in trials if (steps := np.isin(trial.categories, categories)).any()]
    local = _estimates([trial.local[:, steps].mean(axis=1) for trial, steps in parts])
    overall = _estimates([trial.overall[:, steps].mean(axis=1) for trial, steps in parts])
    return {
        name: Comparison(local[name], base, local[name].mean / base.mean - 1 if base.mean else 0.0)
        for name, base in overall.items()
    }


def _adjusted(contexts: list[Context]) -> list[Context]:
    adjusted = iter(holm([value for context in contexts for value in context.p_values.values()]))
    return [replace(context, p_values={name: next(adjusted) for name in context.p_values}) for context in contexts]


def _typical_actions(splitter: Splitter, min_sessions: int, known: dict[int, list[str]]) -> dict[int, list[str]]:
    """Find the most over-represented actions of each community and cluster that is not yet `known`.

    An action seen in fewer than `min_sessions` sessions is left out, since it may be a private link.
    """
    paths = splitter.paths
    steps = np.flatnonzero(paths.action)
    actions, indices, everywhere = np.unique(paths.action[steps], return_inverse=True, return_counts=True)
    visits = np.unique(indices * splitter.sessions + paths.session[steps])
    is_public = np.bincount(visits // splitter.sessions) >= min_sessions
    typical = {}
    for categories in splitter.categories[steps][:, [COMMUNITY, CLUSTER]].T:
        for category in set(np.unique(categories).tolist()) - {0, *known}:
            here = np.bincount(indices[categories == category], minlength=len(actions))
            surplus = (here - everywhere * here.sum() / len(steps)) / np.sqrt(everywhere) * is_public
            best = np.argsort(-surplus)[:_TYPICAL_ACTIONS]
            typical[category] = [splitter.names[action] for action in actions[best[surplus[best] > 0]].tolist()]
    return typical
