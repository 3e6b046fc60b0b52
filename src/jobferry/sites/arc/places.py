"""Where grid credentials are kept. Looking there needs no cryptography, which is slow to import."""

import os
from pathlib import Path

SHARED_FOLDER = Path("/tmp")  # Fixed by the grid's conventions, whatever TMPDIR says.


def named_proxy() -> Path | None:
    return Path(named) if (named := os.environ.get("X509_USER_PROXY")) else None


def usual_proxy() -> Path:
    return SHARED_FOLDER / f"x509up_u{os.geteuid()}"
