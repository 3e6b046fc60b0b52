"""One partition as one user may use it: its access lists, and its limits joined with accounting's."""

from collections.abc import Collection

from msgspec import Struct

from jobferry.batch.slurm import syntax
from jobferry.batch.slurm.accounts import Accounts, Policy
from jobferry.batch.tally import least
from jobferry.model.cluster import Limits


class User(Struct, frozen=True):
    name: str
    groups: frozenset[str]
    qos: str | None
    accounts: Accounts
    enforced: Collection[str]  # AccountingStorageEnforce
    release: tuple[int, ...]


class Partition:
    def __init__(self, fields: dict[str, str], user: User) -> None:
        self.name = fields["PartitionName"]
        self.fields = fields
        self._user = user
        self._association = user.accounts.association(self.name)
        self._qos_name = user.qos or self._default_qos()
        self._job_qos = user.accounts.qos.get(self._qos_name or "")
        self.own_qos = user.accounts.qos.get(fields.get("QoS", ""))

    def _default_qos(self) -> str | None:
        if not self._association:
            return None
        allowed = self._association.allowed_qos
        return self._association.default_qos or (allowed[0] if len(allowed) == 1 else "normal")

    def authorised(self) -> bool | None:
        groups = self._listed("AllowGroups")
        verdicts = (
            not groups or not self._user.groups.isdisjoint(groups),
            self.fields.get("RootOnly") != "YES" or self._user.name == "root",
            self._account_allowed(),
            self._admits("Qos", [self._qos_name] if self._qos_name else None),
            bool(self._association) or not self._user.accounts.associations,
        )
        return False if False in verdicts else None if None in verdicts else True

    def _account_allowed(self) -> bool | None:
        accounts, enforced = self._user.accounts, "associations" in self._user.enforced
        if self._user.release < (23, 2):
            return self._admits("Accounts", [accounts.account] if accounts.account else None if enforced else [])
        # From 23.02 the lists cover sub-accounts, and count only where associations are enforced.
        if not enforced or accounts.account in self._listed("AllowAccounts"):
            return True
        return accounts.account not in self._listed("DenyAccounts") and self._admits("Accounts", accounts.lineage())

    def _listed(self, key: str) -> set[str]:
        return set(syntax.names(self.fields.get(key))) - {"ALL"}

    def _admits(self, kind: str, ours: list[str] | None) -> bool | None:
        allowed, denied = self._listed(f"Allow{kind}"), self._listed(f"Deny{kind}")
        if not allowed and not denied:
            return True
        if ours is None:
            return None
        return not allowed.isdisjoint(ours) if allowed else denied.isdisjoint(ours)

    def policy_for(self, limit: str) -> Policy | None:
        """Slurm applies the first that sets the limit, not the strictest."""
        if "limits" not in self._user.enforced:
            return None
        order = [self.own_qos, self._job_qos]
        if self._overrides("OverPartQOS"):
            order.reverse()
        order.append(self._association.policy if self._association else None)
        return next((policy for policy in order if policy and limit in policy.limits), None)

    def _overrides(self, flag: str) -> bool:
        return self._job_qos is not None and flag in self._job_qos.flags

    def _limit(self, name: str) -> int | None:
        policy = self.policy_for(name)
        return policy.limits[name] if policy else None

    def _most(self, resource: str, *others: int | None) -> int | None:
        return least(self._limit(f"max {resource}"), self._limit(f"user {resource}"), *others)

    def limits(self) -> Limits:
        def own(key: str, lifted_by: str = "") -> int | None:
            parse = syntax.seconds if key.endswith("Time") else syntax.number
            return None if self._overrides(lifted_by) else parse(self.fields.get(key))

        max_walltime_s = least(own("MaxTime", "PartitionTimeLimit"), self._limit("wall"))
        return Limits(
            max_walltime_s=max_walltime_s,
            default_walltime_s=least(own("DefaultTime"), max_walltime_s),
            max_cpus=self._most("cpu"),
            min_cpus=self._limit("min cpu"),
            max_cpus_per_node=own("MaxCPUsPerNode"),
            max_nodes=self._most("node", own("MaxNodes", "PartitionMaxNodes")),
            min_nodes=max(own("MinNodes", "PartitionMinNodes") or 0, self._limit("min node") or 0) or None,
            max_gpus=self._most("gres/gpu"),
            min_gpus=self._limit("min gres/gpu"),
            max_memory_mb=self._most("mem"),
            max_memory_per_node_mb=own("MaxMemPerNode") or None,
        )
