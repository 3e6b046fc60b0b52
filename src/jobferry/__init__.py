"""Describe a job once; it runs on whichever of your clusters has room.

work = jobferry.job(["echo", "{word}"], each={"word": ["to", "fro"]})
for result in jobferry.submit(work).results():
    print(result.parameters, result.stdout)
"""

TYPE_CHECKING = False  # As typing's, which takes time to import.
if TYPE_CHECKING:
    from jobferry.api.client import Client, plan, reopen, submit
    from jobferry.api.jobs import Jobs, Submission
    from jobferry.api.plans import Choice, Plan
    from jobferry.api.records import JobStatus, Result
    from jobferry.api.work import Work, job, load
    from jobferry.broker.candidate import Candidate
    from jobferry.broker.policies import Policy
    from jobferry.model.errors import (
        ClusterError,
        InputError,
        JobferryError,
        JournalError,
        NoPlaceError,
        WaitTimeoutError,
    )
    from jobferry.model.states import Cause, State

__all__ = [
    "Candidate",
    "Cause",
    "Choice",
    "Client",
    "ClusterError",
    "InputError",
    "JobStatus",
    "JobferryError",
    "Jobs",
    "JournalError",
    "NoPlaceError",
    "Plan",
    "Policy",
    "Result",
    "State",
    "Submission",
    "WaitTimeoutError",
    "Work",
    "job",
    "load",
    "plan",
    "reopen",
    "submit",
]
_HOMES = "model.errors model.states api.work api.records api.jobs api.client api.plans broker.candidate broker.policies"

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Names load at first use, since every command imports this package."""
        from importlib import import_module

        for home in _HOMES.split() if name in __all__ else ():
            if name in (found := vars(import_module(f"jobferry.{home}"))):
                return globals().setdefault(name, found[name])
        raise AttributeError(f"module 'jobferry' has no attribute '{name}'")

    def __dir__() -> list[str]:
        return __all__
