"""Each component's stored arrays carry its version, and are brought to the present one by a chain of steps."""

from collections.abc import Callable
from typing import Literal, TypeAlias

from trailcast.errors import TrailcastError
from trailcast.kernels.arrays import Arrays
from trailcast.state.migrations import sections_of_format_1

Kind: TypeAlias = Literal["learned", "fitted", "user"]
"""A component's checkpoint, the result of its refit, or the fields of its `user_state` as columns."""

STEPS: dict[tuple[Kind, str, int], Callable[[Arrays], Arrays]] = {
    ("learned", "next_action", 1): sections_of_format_1.name_mixture_weights,
    ("learned", "intent", 1): sections_of_format_1.start_squares_at_one,
    ("learned", "drift", 1): sections_of_format_1.name_drift_fields,
    ("fitted", "drift", 1): sections_of_format_1.name_drift_weights,
}
"""By kind, section and version: the step to the next version. Where there is none, nothing changes."""


def upgraded_section(kind: Kind, section: str, arrays: Arrays, stored_version: int, version: int) -> Arrays:
    if stored_version > version:
        raise TrailcastError(
            f"the stored state's {section} has version {stored_version}, and this trailcast reads up to {version}: "
            "use the release that wrote it, or a later one"
        )
    for earlier in range(stored_version, version):
        arrays = STEPS.get((kind, section, earlier), dict)(arrays)
    return arrays
