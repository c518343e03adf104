"""What all of a process's components share: the settings, and the counts and names of the whole site."""

from trailcast.config import Settings
from trailcast.errors import TrailcastError
from trailcast.models.contexts.graph import NavigationGraph
from trailcast.models.markov.counts import CountTable
from trailcast.models.names import NameTable
from trailcast.models.trail import FOUND_CONTEXTS, MAX_CONTEXTS

_GRAPH_ACTIONS = 400
"""The size of the navigation graph. More would give rare actions a community too, and make each refit slower."""


class Site:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.context_names = (*FOUND_CONTEXTS, *settings.input.all_contexts)
        if (surplus := len(self.context_names) - MAX_CONTEXTS) > 0:
            raise TrailcastError(f"bad setting input.contexts: it names {surplus} too many")
        self.session_gap = int(settings.model.session_gap_minutes * 60_000)
        self.budget = settings.state.model_mb * 2**20
        self.counts, self.names = CountTable(self.budget * 85 // 100), NameTable(self.budget * 15 // 100)
        self.events = 0
        """How many events the whole deployment has answered."""

    def graph(self, limit: int = _GRAPH_ACTIONS) -> NavigationGraph:
        return NavigationGraph.of(self.counts, self.names, limit, self.settings.model.min_visitors)
