"""One GLUE 1.3 record. It holds only printable ASCII, and every format is written from these."""

from collections.abc import Iterable, Sequence

from jobferry.model.subjects import in_ascii
from jobferry.provider.ldif import Rdn, distinguished_name
from jobferry.provider.schema import Kind, Syntax

Value = str | int | bool | None

_SCHEMA_VERSION = {"GlueSchemaVersionMajor": 1, "GlueSchemaVersionMinor": 3}


def as_compared(text: str) -> str:
    """Two values that are alike in this form are one value to a directory, which refuses the repeat."""
    return " ".join(text.lower().split())


class Record:
    """`aliases` are further names by which a static record may mean it."""

    def __init__(self, kind: Kind, name: str, parent: "Record | Sequence[Rdn]", aliases: Sequence[str] = ()) -> None:
        self.kind, self.name = kind, name
        self.path: tuple[Rdn, ...] = ((kind.naming, name), *(parent.path if isinstance(parent, Record) else parent))
        self.aliases: dict[str, Sequence[str]] = parent.aliases if isinstance(parent, Record) else {}
        self.aliases = self.aliases | {kind.naming: aliases}
        self.added_classes: list[str] = []
        self._values: dict[str, dict[str, str]] = {}
        self.put(**_SCHEMA_VERSION, **{kind.naming: name})

    @property
    def dn(self) -> str:
        return distinguished_name(self.path)

    def syntax(self, name: str) -> Syntax:
        """An attribute of the site's own schema may repeat."""
        attribute = self.kind.attributes.get(name.lower())
        return attribute.syntax if attribute else Syntax.LIST

    def put(self, **values: Value) -> None:
        """Replace a single value, or add to a list. None and "" change nothing."""
        for name, value in values.items():
            if value is not None and value != "":
                text = str(value).upper() if isinstance(value, bool) else in_ascii(str(value))
                if self.syntax(name) is not Syntax.LIST:
                    self._values.pop(name, None)
                self._values.setdefault(name, {}).setdefault(as_compared(text), text)

    def extend(self, name: str, values: Iterable[str]) -> None:
        for value in values:
            self.put(**{name: value})

    def remove(self, name: str) -> list[str]:
        return list(self._values.pop(name, {}).values())

    def all(self, name: str) -> list[str]:
        return list(self._values.get(name, {}).values())

    def get(self, name: str) -> str | None:
        return next(iter(self.all(name)), None)

    def number(self, name: str) -> int | None:
        return None if (text := self.get(name)) is None else int(text)

    def names(self) -> list[str]:
        return sorted(self._values, key=lambda name: (name not in _SCHEMA_VERSION, name))

    def classes(self) -> list[str]:
        needed = {known.object_class for name in self._values if (known := self.kind.attributes.get(name.lower()))}
        # This class is refused without a rule, and is among the needed ones with one.
        added = [name for name in self.added_classes if name.lower() != "glueceaccesscontrolbase"]
        unique: dict[str, str] = {}
        for name in (*self.kind.classes, "GlueSchemaVersion", *sorted(needed), *added):
            unique.setdefault(name.lower(), name)
        return list(unique.values())
