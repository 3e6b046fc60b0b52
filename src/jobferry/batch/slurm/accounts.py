"""What Slurm's accounting lets one user do: accounts, QOS and their limits."""

from msgspec import Struct, field

from jobferry.batch.base import Access, Command, Result
from jobferry.batch.slurm import syntax

_USER_QUERY = (
    'sacctmgr -nP show user "$(id -un)" withassoc '
    "format=Cluster,DefaultAccount,Account,Partition,QOS,DefaultQOS,MaxJobs,MaxSubmit,MaxWall,MaxTRES,GrpJobs,GrpTRES"
)
_QOS_FORMAT = "format=Name,MaxJobsPU,MaxSubmitJobsPU,MaxWall,MaxTRES,MinTRES,MaxTRESPU,Flags"

COMMANDS: tuple[Command, ...] = (
    ["sh", "-c", _USER_QUERY],
    ["sacctmgr", "-nP", "show", "qos", _QOS_FORMAT],
    ["sacctmgr", "-nP", "show", "assoc", "user=", "format=Cluster,Account,ParentName"],
)


class Policy(Struct, frozen=True):
    """The limits of one association or QOS, and the jobs that count against them."""

    scope: str  # "account" or "QOS"
    name: str
    limits: dict[str, int]
    flags: frozenset[str] = frozenset()


class Association(Struct, frozen=True):
    policy: Policy
    allowed_qos: list[str]
    default_qos: str | None


class Accounts(Struct, frozen=True):
    """An empty answer from Slurm means unknown, so any of these may be empty."""

    account: str | None
    associations: dict[str, Association] = field(default_factory=dict)  # By partition; "" for any.
    qos: dict[str, Policy] = field(default_factory=dict)
    parents: dict[str, str] = field(default_factory=dict)

    def association(self, partition: str) -> Association | None:
        return self.associations.get(partition) or self.associations.get("")

    def lineage(self) -> list[str] | None:
        """The account and those above it, if Slurm shows them all."""
        chain = [self.account or ""]
        while chain[-1] != "root":
            if (parent := self.parents.get(chain[-1])) is None or parent in chain:
                return None
            chain.append(parent)
        return chain


def parse_accounts(results: list[Result], cluster: str, access: Access) -> Accounts:
    users, qos, parents = (result.stdout if result.status == 0 else "" for result in results)
    mine = [row[1:] for row in syntax.rows(users, 12) if row[0] == cluster]
    account = access.account.lower() if access.account else (mine[0][0] or None) if mine else None
    return Accounts(
        account,
        {
            partition: Association(_account(name, *limits), syntax.names(allowed), default or None)
            for _, name, partition, allowed, default, *limits in mine
            if name == account
        },
        {name: _qos(name, limits, frozenset(syntax.names(flags))) for name, *limits, flags in syntax.rows(qos, 8)},
        {name: parent for where, name, parent in syntax.rows(parents, 3) if where == cluster},
    )


def _account(name: str, running: str, submitted: str, wall: str, most: str, all_running: str, in_all: str) -> Policy:
    """The association is one user's, so its group limits cover that user's jobs alone."""
    group = syntax.trackables(in_all) | {"running": syntax.number(all_running)}
    limits = {f"group {resource}": limit for resource, limit in group.items() if limit is not None}
    return Policy("account", name, _limits(running, submitted, wall, most) | limits)


def _qos(name: str, limits: list[str], flags: frozenset[str]) -> Policy:
    # With this flag, from 23.11, the amounts of resources are percentages. Slurm is left to enforce those.
    return Policy("QOS", name, _limits(*(limits[:3] if "Relative" in flags else limits)), flags)


def _limits(
    running: str, submitted: str, wall: str, most: str = "", least: str = "", per_user: str = ""
) -> dict[str, int]:
    limits = {
        "running": syntax.number(running),
        "submitted": syntax.number(submitted),
        "wall": syntax.seconds(wall),
    }
    for prefix, listed in (("max", most), ("min", least), ("user", per_user)):
        limits |= {f"{prefix} {name}": amount for name, amount in syntax.trackables(listed).items()}
    return {name: limit for name, limit in limits.items() if limit is not None}
