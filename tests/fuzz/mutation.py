"""Damaging a sound text in the ways that break parsers."""

import re

# Python reads ² and ٣ as digits in some places but not in others, and refuses to convert a very long number.
NUMBERS = ["0", "-1", "", "00", "1.", ".", "1.2.3", "1e999", "nan", "inf", "²", "٣", "1_0", "9" * 19, "9" * 400]
NUMBERS += ["9" * 5000, "0.0", "-", "1:2", "1-", "2147483648", "null", "true", '"7"', "[]", "{}"]
MARKS = [*"\0\t\n\r\x0b\x1c\x85\u2028\xa0 \"'\\/|,;:=#%$&*+?!@^~<>()[]{}.-_", "\x1b[2J", "\n\n", "..", "é", "İ", "😀"]
MARKS += ["\udcff", "\\ud800", "\\u0000", "%00", "%ff", "://[", "~nobody-here/", "\ufeff"]
_WORD = re.compile(r"\w+")
_NUMBER = re.compile(r"[0-9]+")
_VALUE = re.compile(r'"[^"\n]*"|(?<=[=:] )[^\n,]+|(?<=[=|])[^\s|]+')


def _replace(text, random, pattern, choices):
    found = pattern.search(text, random.randrange(len(text) + 1)) or pattern.search(text)
    if not found:
        return text
    if random.random() < 0.2 and text.count(found[0]) < 50:
        return text.replace(found[0], random.choice(choices))
    return text[: found.start()] + random.choice(choices) + text[found.end() :]


def _odd_number(text, random):
    return _replace(text, random, _NUMBER, NUMBERS)


def _other_word(text, random):
    return _replace(text, random, _WORD, _WORD.findall(text) + MARKS)


def _other_value(text, random):
    return _replace(text, random, _VALUE, random.choice([_VALUE.findall(text) or NUMBERS, NUMBERS]))


def _stray_mark(text, random):
    at = random.randrange(len(text) + 1)
    return text[:at] + random.choice(MARKS) + text[at + random.randrange(2) :]


def _cut(text, random):
    at = random.randrange(len(text) + 1)
    return text[:at] + text[at + random.choice([1, 3, 20, 200, len(text)]) :]


def _other_lines(text, random):
    lines = text.split("\n")
    lines[random.randrange(len(lines))] = "\n".join(random.choices(lines, k=random.randrange(3)))
    return "\n".join(lines)


def mutated(text, random):
    for _ in range(random.choice([1, 1, 2, 4])):
        change = random.choice([_odd_number, _odd_number, _other_word, _other_value, _stray_mark, _cut, _other_lines])
        text = change(text, random)
    return text


def stretched(text, random, length=200_000):
    """With one short piece repeated, which shows up recursion and work that grows with the square of the size."""
    at = random.randrange(len(text) + 1)
    piece = random.choice([text[at : at + random.choice([1, 1, 2, 3, 8, 30])] or " ", random.choice(MARKS), " "])
    ending = random.choice(["", "", "x", '"', "\n"])
    return text[:at] + piece * (length // len(piece)) + ending + text[at:]
