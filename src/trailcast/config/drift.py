"""`[drift]`: interests, and alerts when they change."""

import math
from typing import Annotated, Literal, Self, TypeAlias

from pydantic import Field, model_validator

from trailcast.config.section import Section

DetectorName: TypeAlias = Literal["default", "hsmm", "sliding-window", "gradual-forgetting"]
STANDARD_WEIGHTS = {"click": 1.0, "scroll": 0.5, "bookmark": 3.0, "save": 3.0, "cart": 4.0, "buy": 5.0}


class DriftSettings(Section):
    detector: DetectorName = "default"
    """What makes `drift_score`: the default, the paper's two HSMMs alone, or one of its baselines."""
    events_between_false_alerts: int = Field(default=400, ge=20)
    """How many events of an unchanged user pass, on average, between two alerts."""
    min_steps: int = Field(default=20, ge=16, le=64)
    """The paper's T0: how many steps a user takes before they are scored."""
    cooldown_hours: float = Field(default=0, ge=0, le=1e6)
    """The event time after a user's alert in which their further changes raise none."""
    never_named: tuple[str, ...] = ()
    """Topics that are left out of alerts and of the interests shown. They still count towards the score."""
    theta_background: float = Field(default=0.1, ge=0, le=1)
    """The paper's θ1: the part of an interest weight that comes from what similar users read."""
    theta_behaviour: float = Field(default=0.6, ge=0, le=1)
    """θ2: the part that comes from the user's behaviour."""
    theta_path: float = Field(default=0.3, ge=0, le=1)
    """θ3: the part that comes from a topic's place in the user's path. The three sum to 1."""
    behaviour_weights: dict[str, Annotated[float, Field(ge=0.5, le=7.5)]] = {}
    """How much interest each behaviour shows, from 0.5 to 7.5 in halves. Unless set here: scroll 0.5, bookmark and
    save 3, cart 4, buy 5, any other 1."""

    @model_validator(mode="after")
    def _thetas_sum_to_one(self) -> Self:
        if not math.isclose(self.theta_background + self.theta_behaviour + self.theta_path, 1, abs_tol=1e-6):
            raise ValueError("theta_background, theta_behaviour and theta_path must sum to 1")
        return self

    def weight_of(self, behaviour: str) -> float:
        return (STANDARD_WEIGHTS | self.behaviour_weights).get(behaviour, 1.0)
