"""A seeded shop whose visitors behave in known ways: input for the demo, the tests and the benchmarks."""

from trailcast.simulator.shop import Shop

__all__ = ["Shop"]
