"""The records that go in and out, and nothing else."""
