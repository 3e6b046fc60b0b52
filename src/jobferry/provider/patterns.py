"""The regular expressions in a site's files."""

import re
import warnings

from jobferry.model.errors import InputError

_LITERAL = re.compile(r"(?:[^\\^$*+?()\[\]{}|]|\\\W)+")
_LONGEST = 10_000


def compile_pattern(text: str, origin: str, flags: int = 0) -> re.Pattern[str]:
    if len(text) > _LONGEST:
        raise InputError(f"a regular expression may have at most {_LONGEST} characters", origin)
    try:
        # Python only warns of Perl's [[:alpha:]], and then reads it as something else.
        with warnings.catch_warnings(action="error"):
            return re.compile(text, flags)
    except (re.error, Warning, OverflowError, RecursionError) as error:
        raise InputError(f"{text[:100]!r} is not a regular expression: {error}", origin) from None


def literal(text: str) -> str | None:
    """The one name that it spells, if it has no syntax but dots and escapes."""
    return re.sub(r"\\(.)", r"\1", text) if _LITERAL.fullmatch(text) else None
