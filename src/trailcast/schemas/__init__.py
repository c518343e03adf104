"""The types of the records that go in and out: events, outputs, metrics, and the HTTP API's queries and answers."""
