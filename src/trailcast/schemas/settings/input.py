"""`[input]`: how records become events."""

from trailcast.schemas.settings.section import Section

STANDARD_BEHAVIOURS = ("click", "scroll", "bookmark", "save", "cart", "buy")


class InputSettings(Section):
    behaviours: tuple[str, ...] = ()
    """Behaviours that events may name, besides the standard ones."""
    contexts: tuple[str, ...] = ()
    """Fields to use as explicit contexts, besides `country`, `continent` and `device`."""

    @property
    def all_behaviours(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(STANDARD_BEHAVIOURS + self.behaviours))

    @property
    def all_contexts(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(("country", "continent", "device", *self.contexts)))
