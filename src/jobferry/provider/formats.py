"""The output formats. Each is a module with a `write`, imported when it is used."""

from importlib import import_module
from typing import NamedTuple, Protocol, cast

from jobferry.provider.publication import Publication


class Format(NamedTuple):
    module: str
    title: str


FORMATS = {
    "glue1": Format("as_glue1", "GLUE 1.3 in LDIF"),
    "glue2": Format("as_glue2", "GLUE 2.0 in LDIF"),
    "json": Format("as_json", "the GLUE 1.3 records in JSON"),
}
"""By the word for -format."""


class Writer(Protocol):
    def write(self, publication: Publication, now: int, ttl_s: int | None) -> str:
        """The whole output. `now` is Unix time, and `ttl_s` is for how long the output holds, if the site has said."""


def writer(name: str) -> Writer:
    return cast(Writer, import_module(f"jobferry.provider.{FORMATS[name].module}"))
