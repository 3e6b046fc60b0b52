"""Who the user is, and whether a site's access rules let them in."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import lru_cache

from msgspec import Struct

from jobferry.grid.names import parse_dn
from jobferry.model.subjects import in_ascii

_EMAIL = re.compile(r"/(?:emailaddress|email|e)=", re.IGNORECASE)
_PREFIX = re.compile(r"(?:(vo|voms|fqan|dn)\s*:\s*)?(.*)", re.IGNORECASE)
_SUBJECT = re.compile(r"/?[\w.]+ ?=")
_LONGEST_FQAN = 1000  # The time that fnmatch takes can grow with the square of a pattern's length.


class Identity(Struct, frozen=True):
    subject: str | None = None
    vo: str | None = None  # A name, or an FQAN such as /atlas/Role=production.

    def admitted_by(self, rules: Iterable[str]) -> bool | None:
        """None if nothing is allowed in so many words, or if a rule asks what is not known of the user."""
        allowing = []
        for rule in rules:
            if rule[:5].upper() != "DENY:":
                allowing.append(self._matches(rule))
            elif self._matches(rule[5:].strip()):
                return False
        if True in allowing:
            return True
        return False if allowing and None not in allowing else None

    def has_subject(self, subject: str) -> bool:
        return self.subject is not None and _comparable(subject) == _comparable(self.subject)

    def subject_spellings(self) -> list[str]:
        """Those that a directory may hold."""
        if not self.subject:
            return []
        slashed = _slashed(self.subject)
        spellings = [self.subject, *(_EMAIL.sub(f"/{name}=", slashed) for name in ("emailAddress", "Email", "E"))]
        return list(dict.fromkeys([*spellings, *map(in_ascii, spellings)]))

    def _matches(self, rule: str) -> bool | None:
        if rule.upper() in ("ALL", "NONE"):
            return rule.upper() == "ALL"
        prefix, value = parts.groups("") if (parts := _PREFIX.fullmatch(rule)) else ("", rule)
        if prefix.lower() == "dn" or (not prefix and _SUBJECT.match(value)):
            return self.has_subject(value) if self.subject else None
        if not self.vo or (not prefix and ":" in value):
            return None
        held, wanted = _fqan(self.vo), _fqan(value)
        if len(wanted) > _LONGEST_FQAN:
            return False
        # Whoever has a group or a role is also a member of the VO.
        return wanted == held.partition("/")[0] or fnmatchcase(held, wanted) or wanted == f"{held}/*"


def best_verdict(verdicts: Iterable[bool | None]) -> bool | None:
    """Of several ways in, one is enough."""
    found = set(verdicts)
    return True if True in found else False if found == {False} else None


def _fqan(text: str) -> str:
    return re.sub(r"/(role|capability)=null", "", text.lower()).strip("/ ")


def _slashed(subject: str) -> str:
    """CN=A,O=Grid as /O=Grid/CN=A."""
    if subject.startswith("/"):
        return subject
    try:
        return "".join(f"/{name.upper()}={value}" for name, value in reversed(parse_dn(subject)))
    except ValueError:
        return subject


@lru_cache(maxsize=4096)
def _comparable(subject: str) -> str:
    return " ".join(_EMAIL.sub("/e=", in_ascii(_slashed(subject.strip()))).lower().split())
