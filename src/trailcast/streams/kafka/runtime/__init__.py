"""A worker's loop: it takes shards over, reads their input, steps the pipeline and commits."""
