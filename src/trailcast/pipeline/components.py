"""The model's components, in the order in which they see each batch. To add a model, list it here."""

import numpy as np

from trailcast.models.accuracy import Accuracy
from trailcast.models.cart import Cart
from trailcast.models.circumstances import Circumstances
from trailcast.models.component import Component
from trailcast.models.contexts.clusters import Clusters
from trailcast.models.contexts.communities import Communities
from trailcast.models.drift.detector import DriftDetector
from trailcast.models.intent.model import Intent
from trailcast.models.next_action import NextActionModel
from trailcast.models.next_item import NextItemModel
from trailcast.models.trail import TRAIL
from trailcast.sessions.visitor import VISIT
from trailcast.state.user_rows import UserLayout

COMPONENTS: list[type[Component]] = [
    Communities,
    Clusters,
    NextActionModel,
    NextItemModel,
    Cart,
    Intent,
    DriftDetector,
    Accuracy,
    Circumstances,
]


def user_layout() -> UserLayout:
    """A visitor's row: two sections for the session, and one for each component that has a `user_state`."""
    sections = {"visit": (VISIT, 1), "trail": (TRAIL, 1)}
    sections |= {each.name: (each.user_state, each.version) for each in COMPONENTS if each.user_state is not None}
    dtype = np.dtype([(name, fields) for name, (fields, _) in sections.items()], align=True)
    return UserLayout(dtype, {name: version for name, (_, version) in sections.items()})
