"""Measures trailcast beside other engines, on one real Kafka. Run it with `python -m benchmarks`."""
