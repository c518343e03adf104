"""The Faust app, its agents and its timers."""
