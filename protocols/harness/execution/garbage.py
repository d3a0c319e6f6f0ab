"""How often a process of our own looks for cyclic garbage. A user's program is left as it is."""

import gc

#: With Python's own 700, the looking takes a tenth of a run.
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


def collect_seldom() -> None:
    """Let this process make more objects between two collections."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
