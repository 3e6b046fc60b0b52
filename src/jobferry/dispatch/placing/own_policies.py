"""Policies that are the user's own functions. The journal keeps only a name, so a later process may lack one."""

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
    _functions[name] = policy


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
