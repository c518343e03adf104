"""Turns raw records into clean events.

`codecs` find the fields in a record, `formats` say which are wanted, and `cleaning` applies the rules to them.
"""
