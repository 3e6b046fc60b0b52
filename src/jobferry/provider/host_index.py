"""Looking hosts up by name, where either side may lack its domain."""

from collections.abc import Iterable
from typing import Generic, TypeVar

T = TypeVar("T")


class HostIndex(Generic[T]):
    def __init__(self, items: Iterable[tuple[str, T]] = ()) -> None:
        self._by_short_name: dict[str, list[tuple[str, T]]] = {}
        for name, item in items:
            self.add(name, item)

    def add(self, name: str, item: T) -> None:
        self._by_short_name.setdefault(name.lower().partition(".")[0], []).append((f"{name.lower()}.", item))

    def find(self, name: str) -> list[T]:
        """In the order in which they were added."""
        wanted = f"{name.lower()}."
        candidates = self._by_short_name.get(wanted.partition(".")[0], ())
        return [item for known, item in candidates if known.startswith(wanted) or wanted.startswith(known)]


def distinct_hosts(names: Iterable[str]) -> list[str]:
    """Each host once, as it was first spelled."""
    seen: HostIndex[str] = HostIndex()
    kept = []
    for name in names:
        if not seen.find(name):
            seen.add(name, name)
            kept.append(name)
    return kept
