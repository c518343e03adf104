"""Events from files: CSV, TSV, JSON Lines, Parquet and logs, compressed or not, of any size."""

from trailcast.streams.files.event_files import EventFiles
from trailcast.streams.files.sending import native_records

__all__ = ["EventFiles", "native_records"]
