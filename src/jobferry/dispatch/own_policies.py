"""Policies that are the user's own functions. The journal keeps only a name, so a later process may lack one."""

from functools import partial
from random import Random
from typing import cast

from jobferry.broker.candidate import Candidate
from jobferry.broker.options import Options
from jobferry.broker.policies import Policy, policy_named
from jobferry.model.errors import InputError
from jobferry.model.tokens import new_token

_MARK = "function:"
_functions: dict[str | None, Policy] = {}


def register(policy: Policy) -> str:
    """Returns a new name each time, as two functions may be called alike."""
    register_again(name := f"{_MARK}{new_token()}", policy)
    return name


def register_again(name: str | None, policy: Policy) -> None:
    if not callable(policy):
        raise InputError(f"{policy!r} is not a function", "policy")
    if not is_own(name):
        raise InputError("these jobs were not submitted with a function, and keep their policy", "policy")
    _functions[name] = partial(_checked, policy)


def _checked(policy: Policy, candidates: Options, random: Random) -> tuple[Candidate, str]:
    """A candidate holds its job's resources, so one that was kept from another job would run this one wrongly."""
    match answer := cast(object, policy(candidates, random)):
        case (Candidate() as chosen, str() as reason) if any(chosen is each for each in candidates):
            return chosen, reason
    raise InputError(f"must return one of the candidates it was just given, and a reason; not {answer!r:.80}", "policy")


def is_own(name: str | None) -> bool:
    return (name or "").startswith(_MARK)


def advice(submission: object) -> str:
    return (
        f"a function of your own places them, so send them with jobferry.reopen({submission}, policy=FUNCTION).wait()"
    )


def is_lacking(name: str | None) -> bool:
    return is_own(name) and name not in _functions


def policy_for(name: str | None) -> Policy:
    """No other policy stands in for the user's own, which may be there to keep jobs away from some cluster."""
    if is_lacking(name):
        raise InputError(f"the jobs stay held: {advice('ID')}")
    return _functions.get(name) or policy_named(name)
