"""One step, from a batch of events to outputs and state changes."""
