"""Why a queue does not take a job."""

from enum import StrEnum

from msgspec import Struct


class Reason(StrEnum):
    """Each value follows a count: "3 not authorised"."""

    CLUSTER = "on another cluster"
    QUEUE = "not the queue asked for"
    OUT_OF_REACH = "out of reach"
    NOT_AUTHORISED = "not authorised"
    CPUS = "too few CPUs"
    NODES = "too few nodes"
    MEMORY = "too little memory"
    GPUS = "too few GPUs"
    COMBINATION = "no node with all of it"
    TOO_SMALL = "for larger jobs"
    TIME = "too short a time limit"
    BENCHMARK = "no such benchmark"
    DISK = "too little disk"
    ARCHITECTURE = "another architecture"
    OPSYS = "another operating system"
    MIDDLEWARE = "without the middleware"
    ENVIRONMENT = "without the environment"
    NODE_ACCESS = "without the network access"
    DATA = "cannot move the data"
    REFUSED = "refused it"
    INACTIVE = "not active"
    NODES_DOWN = "with the nodes down"
    FULL = "full"


PASSING_REASONS = frozenset({Reason.INACTIVE, Reason.NODES_DOWN, Reason.FULL})


class Rejection(Struct, frozen=True):
    """`detail` follows the queue's name. `shortfall` runs from 0, nearly enough, to 1."""

    reason: str  # A Reason, or such words of a filter's own.
    detail: str
    shortfall: float = 1.0
