"""The dashboard, the HTTP API and the probes."""
