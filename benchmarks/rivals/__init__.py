"""What trailcast is measured beside. Each is a program: `python -m benchmarks.rivals.NAME OPTIONS_AS_JSON`."""
