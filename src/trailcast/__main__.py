"""Lets `python -m trailcast` stand in for `trailcast`."""

from trailcast.cli.main import main

if __name__ == "__main__":
    main()
