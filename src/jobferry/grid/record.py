"""One entry of a directory, whichever way it came. Placeholders end here: unknown is None."""

import re
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from enum import StrEnum
from functools import lru_cache
from typing import TypeVar

from jobferry.grid.names import Dn, parse_dn, plain

T = TypeVar("T")
Tell = Callable[[str], None]


class Kind(StrEnum):
    """The object classes that are read."""

    CLUSTER = "nordugrid-cluster"
    QUEUE = "nordugrid-queue"
    USER = "nordugrid-authuser"
    CE = "GlueCE"
    VO_VIEW = "GlueVOView"
    SUBCLUSTER = "GlueSubCluster"
    BINDING_GROUP = "GlueCESEBindGroup"
    BINDING = "GlueCESEBind"
    SERVICE = "GLUE2ComputingService"
    ENDPOINT = "GLUE2ComputingEndpoint"
    SHARE = "GLUE2ComputingShare"
    MANAGER = "GLUE2ComputingManager"
    ACCESS_POLICY = "GLUE2AccessPolicy"
    MAPPING_POLICY = "GLUE2MappingPolicy"
    ENVIRONMENT = "GLUE2ExecutionEnvironment"
    APPLICATION = "GLUE2ApplicationEnvironment"
    BENCHMARK = "GLUE2Benchmark"
    STORAGE = "GLUE2ToStorageService"


GLUE2_KINDS = tuple(kind for kind in Kind if kind.startswith("GLUE2"))

_BY_CLASS = {kind.lower(): kind for kind in Kind}
# The output of a provider may leave the classes to the site's static records.
_BY_NAMING = {
    "nordugrid-cluster-name": Kind.CLUSTER,
    "nordugrid-queue-name": Kind.QUEUE,
    "nordugrid-authuser-name": Kind.USER,
    "glueceuniqueid": Kind.CE,
    "gluevoviewlocalid": Kind.VO_VIEW,
    "gluesubclusteruniqueid": Kind.SUBCLUSTER,
    "gluecesebindgroupceuniqueid": Kind.BINDING_GROUP,
    "gluecesebindseuniqueid": Kind.BINDING,
}
_CLASS_PREFIX = re.compile(
    r"nordugrid-(cluster|queue|authuser)-|glue2(entity|(computing)?(service|endpoint|share|manager)|resource"
    r"|(access|mapping)?policy|(execution|application)environment|benchmark|tostorageservice)"
)
_NO_TEXT = {"", "-", "0", "undefined", "undefinedvalue", "unknown", "unavailable", "unset", "none", "n/a"}
_NUMBER = re.compile(r"[+-]?[0-9]{1,20}(\.[0-9]*)?([eE][+-]?[0-9]{1,2})?")
_NO_NUMBER = re.compile(r"4{6,}|9{5,}|2146660842|2147483647|4294967295|[0-9]{16,}")


@lru_cache(maxsize=4096)
def _short(attribute: str) -> str:
    name = attribute.lower().partition(";")[0]
    return name[prefix.end() :] if (prefix := _CLASS_PREFIX.match(name)) else name


class Record:
    """NorduGrid and GLUE 2 attributes go by their names without the class, as in GLUE 2's other renderings.

    A value that cannot be read raises ValueError when it is asked for.
    """

    def __init__(self, origin: str, dn: Dn, values: Iterable[tuple[str, str]]) -> None:
        self.origin, self.dn = origin, dn
        self.values: dict[str, list[str]] = {}
        for attribute, value in values:
            self.values.setdefault(_short(attribute), []).append(plain(value).strip())
        classes = (_BY_CLASS.get(name.lower()) for name in self.all("objectClass"))
        self.kind = _BY_NAMING.get(dn[0][0]) or next(filter(None, classes), None)

    @property
    def name(self) -> str:
        return self.dn[0][1]

    def within(self, naming: str) -> str | None:
        """The value of that attribute in the DN."""
        return next((value for name, value in self.dn if name == naming.lower()), None)

    def all(self, *attributes: str) -> list[str]:
        return [value for name in attributes for value in self.values.get(name.lower(), ()) if value]

    def texts(self, *attributes: str) -> list[str]:
        return [value for value in self.all(*attributes) if value.lower() not in _NO_TEXT]

    def text(self, *attributes: str) -> str | None:
        return next(iter(self.texts(*attributes)), None)

    def number(self, attribute: str) -> float | None:
        values = self.all(attribute)
        return parse_number(values[0], attribute) if values else None

    def count(self, *attributes: str) -> int | None:
        """The first that is known."""
        return next((int(number) for name in attributes if (number := self.number(name)) is not None), None)

    def limit(self, *attributes: str, unit: int = 1) -> int | None:
        """The first that is set. Sites write 0 for no limit."""
        return next((amount for name in attributes if (amount := int((self.number(name) or 0) * unit))), None)

    def flag(self, attribute: str) -> bool:
        return (self.text(attribute) or "").lower() == "true"

    def expiry(self) -> float | None:
        """In seconds since the epoch."""
        if valid_to := self.text("Mds-validto"):
            return _moment(valid_to)
        created, validity_s = self.text("CreationTime"), self.limit("Validity")
        return _moment(created) + validity_s if created and validity_s else None


def parse_number(text: str, what: str) -> float | None:
    """Raises ValueError."""
    if not _NUMBER.fullmatch(text):
        if text.lower() in _NO_TEXT or text.lower() in ("unlimited", "infinite"):
            return None
        raise ValueError(f"{what} is {text[:100]!r}, not a number")
    number = float(text)
    return None if number < 0 or _NO_NUMBER.fullmatch(str(int(number))) else number


def _moment(text: str) -> float:
    """LDAP's generalised time, or ISO 8601."""
    try:
        moment = datetime.fromisoformat(re.sub(r"^([0-9]{8})(?=[0-9])", r"\1T", text))
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        raise ValueError(f"its time stamp {text[:100]!r} cannot be read") from None


def make_record(origin: str, dn: str, values: Iterable[tuple[str, str]], tell: Tell) -> Record | None:
    try:
        return Record(origin, parse_dn(dn), values)
    except ValueError as error:
        tell(f"{origin}: {error}; the record is left out")
        return None


def read_each(records: Iterable[Record], read: Callable[[Record], T], tell: Tell) -> Iterator[tuple[Record, T]]:
    """A record that makes `read` raise ValueError is told of, and hides no other."""
    for record in records:
        try:
            yield record, read(record)
        except ValueError as error:
            tell(f"{record.origin}: {record.kind} {record.name[:200]} is left out: {error}")


def grouped(records: Iterable[Record], kind: Kind, key: Callable[[Record], T]) -> dict[T, list[Record]]:
    groups: dict[T, list[Record]] = {}
    for record in records:
        if record.kind is kind:
            groups.setdefault(key(record), []).append(record)
    return groups
