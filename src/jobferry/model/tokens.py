"""Random names for submissions, parcels and uploads."""

import os


def new_token() -> str:
    return os.urandom(8).hex()
