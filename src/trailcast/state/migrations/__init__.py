"""Upgrades what earlier releases stored. Each module describes an old format in full, and never changes again.

`tables` holds the chain for whole tables. The chain for one component's arrays is in `state/sections.py`.
"""
