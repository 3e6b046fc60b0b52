"""The macros of a submit file. Each function raises ValueError."""

import ast
import operator
import posixpath
import re
from collections.abc import Callable, Mapping

LONGEST_VALUE = 131_072
_DEEPEST = 32
_MOST_CHARACTERS = 50_000_000
_LEAST_CHARGE = 25
# The innermost reference. $$(...) is filled in from the machine that the job is matched with.
_REFERENCE = re.compile(r"(?<!\$)\$([A-Za-z_]*)\(([^()]*)\)")
_OF_THE_ACCESS_POINT = re.compile(
    r"year|month|day|submit_time|arch|opsys(andver|majorver|ver)?|is(linux|windows)|spool"
)
_DOLLAR = "\0$\0"
_OPERATORS: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: lambda left, right: int(left / right),
    ast.Mod: lambda left, right: left - right * int(left / right),
}


def references(text: str) -> set[str]:
    return {name.lower() for name in re.findall(r"\$[A-Za-z_]*\(([\w.]+)", text)}


def with_earlier(name: str, value: str, earlier: str) -> str:
    """A macro that names itself means its earlier value."""
    reference = re.compile(rf"\$\({re.escape(name)}\)", re.IGNORECASE)
    _require_short(len(reference.findall(value)) * len(earlier) + len(value))
    return reference.sub(lambda _: earlier, value)


def _require_short(length: int) -> None:
    if length > LONGEST_VALUE:
        raise ValueError(f"is longer than the limit of {LONGEST_VALUE} characters")


def arithmetic(expression: str) -> int | None:
    """None for anything but whole numbers with + - * / and %."""

    def value(node: ast.expr) -> int:
        if isinstance(node, ast.BinOp):
            return _OPERATORS[type(node.op)](value(node.left), value(node.right))
        return int(ast.literal_eval(node))

    if not re.fullmatch(r"[-+*/%() 0-9]{1,80}", expression) or re.search(r"[0-9)] *\(", expression):
        return None
    try:
        return value(ast.parse(re.sub(r"\b0+(?=[0-9])", "", expression.strip()), mode="eval").body)
    except (SyntaxError, ValueError, KeyError, TypeError, ZeroDivisionError):
        return None


class Expansion:
    """Of one file, which it keeps within a budget. A name is in lower case, and if undefined stands for nothing."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self.macros: Mapping[str, str] = {}
        self._environment, self._left = environment, _MOST_CHARACTERS

    def charge(self, characters: int) -> None:
        self._left -= max(characters, _LEAST_CHARGE)
        if self._left < 0:
            raise ValueError(f"its jobs come to more than the limit of {_MOST_CHARACTERS:,} characters")

    def of(self, text: str) -> str:
        return self._expanded(text, 0).replace(_DOLLAR, "$") if "$" in text else text

    def _expanded(self, text: str, depth: int) -> str:
        while found := _REFERENCE.search(text):
            self.charge(len(text))
            if depth > _DEEPEST:
                raise ValueError(f"{found[0]} refers to itself")
            text = text[: found.start()] + self._value(found[1], found[2], depth + 1) + text[found.end() :]
            _require_short(len(text))
        return text

    def _value(self, function: str, inside: str, depth: int) -> str:
        name, _, extra = inside.partition("," if function == "INT" else ":")
        if function == "ENV":
            return self._environment.get(name, extra or "UNDEFINED").replace("$", _DOLLAR)
        if not function and name.upper() == "DOLLAR":
            return _DOLLAR
        default = name if function == "INT" else extra
        if (key := name.strip().lower()) not in self.macros and _OF_THE_ACCESS_POINT.fullmatch(key):
            raise ValueError(f"$({name}) is known only where condor_submit runs; define it in the file")
        if function and function != "INT" and "," in name:
            raise ValueError(f"jobferry takes only the name of a macro in ${function}({inside})")
        value = self._expanded(self.macros.get(key) or default, depth)
        if not function:
            return value
        if function == "INT":
            if (number := arithmetic(value)) is None or not re.fullmatch(r"%0?[0-9]?d|", extra := extra.strip()):
                raise ValueError(f"$INT({inside}): jobferry works out only + - * / % of whole numbers, as %d or %04d")
            return (extra or "%d") % number
        if parts := {"BASENAME": "nx", "DIRNAME": "p"}.get(function) or re.fullmatch(r"F[pdnxq]*", function):
            return _file_parts(value, parts if isinstance(parts, str) else function[1:])
        raise ValueError(f"jobferry does not know the function ${function}()")


def _file_parts(path: str, letters: str) -> str:
    folder, name = posixpath.split(path)
    stem, suffix = posixpath.splitext(name)
    parent = folder if "p" in letters else posixpath.basename(folder) if "d" in letters else ""
    chosen = (parent and f"{parent}/") + stem * ("n" in letters) + suffix * ("x" in letters)
    chosen = chosen if letters.strip("q") else path
    return f'"{chosen}"' if "q" in letters else chosen
