"""One module for each command. They import the heavy parts only when run, so that `--help` is quick."""
