"""The worker as a Faust app. Read `topology.py` first: it lists the agents and timers, each of which has a module."""
