"""Where to look for clusters, and as whom."""

from msgspec import Struct

DEFAULT_TIMEOUT_S = 20
GRID_URL_SCHEMES = ("http", "https", "ftp", "gsiftp", "srm", "root", "dav", "davs", "s3", "rucio")


class Search(Struct, frozen=True):
    """With no indexes, the configured clusters serve."""

    indexes: tuple[str, ...] = ()
    subject: str | None = None
    vo: str | None = None
    timeout_s: int = DEFAULT_TIMEOUT_S
