"""Machines, from the slots that `condor_status -long` lists."""

import re

from jobferry.batch.answers import read_each, unreadable
from jobferry.model.cluster import Gpus, Node

Ad = dict[str, str]

ATTRIBUTES = (
    "Name,Machine,SlotType,BackfillSlot,State,Offline,Cpus,TotalSlotCpus,Memory,TotalSlotMemory,Disk,"
    "GPUs,TotalSlotGPUs,GPUs_DeviceName,Arch,OpSys,OpSysName,OpSysMajorVer,TotalVirtualMemory,FileSystemDomain"
)
_ARCHITECTURES = {"intel": "i686"}


def parse_ads(output: str) -> list[Ad]:
    """Names are in lower case, as HTCondor ignores theirs. Strings lose their quotes."""
    ads = []
    for block in filter(str.strip, output.split("\n\n")):
        ad = {}
        for line in filter(None, block.split("\n")):
            name, equals, value = line.partition(" = ")
            if not equals:
                raise unreadable("condor_status", line)
            ad[name.lower()] = value.strip('"')
        ads.append(ad)
    return ads


def in_domain(ads: list[Ad], domain: str) -> list[Ad]:
    return [ad for ad in ads if domain and ad.get("filesystemdomain", "").lower() == domain.lower()]


def machines_of(ads: list[Ad], lenient: bool = False) -> list[Node]:
    machines: dict[str, list[Ad]] = {}
    for ad in read_each(_checked, ads, lenient):
        # Dynamic and backfill slots repeat CPUs that another slot has.
        if ad.get("slottype") != "Dynamic" and ad.get("backfillslot") != "true":
            machines.setdefault(ad["machine"], []).append(ad)
    return [_node(name, slots) for name, slots in machines.items()]


def _checked(slot: Ad) -> Ad:
    if not {"machine", "state"} <= slot.keys() or not re.fullmatch(r"\d+(\.\d+)?", slot.get("cpus", "")):
        raise unreadable("condor_status", f"{slot.get('name', 'a slot')} has no machine, state or CPU count")
    return slot


def _amount(slot: Ad, *keys: str) -> int:
    """The first of these that is a number."""
    return next((int(number[0]) for key in keys if (number := re.match(r"\d{1,18}(?!\d)", slot.get(key, "")))), 0)


def _node(name: str, slots: list[Ad]) -> Node:
    working = [slot for slot in slots if slot.get("offline") != "true" and slot["state"] != "Drained"]
    unclaimed = [slot for slot in working if slot["state"] == "Unclaimed"]

    def total(resource: str) -> int:
        return sum(_amount(slot, f"totalslot{resource}", resource) for slot in working or slots)

    def free(resource: str) -> int:
        return sum(_amount(slot, resource) for slot in unclaimed)

    sample = slots[0]
    architecture = sample.get("arch", "").lower()
    opsys = (sample.get("opsysname") or sample.get("opsys"), sample.get("opsysmajorver"))
    return Node(
        name=name,
        cpus=total("cpus"),
        free_cpus=free("cpus"),
        up=bool(working),
        memory_mb=total("memory") or None,
        free_memory_mb=free("memory") if total("memory") else None,
        disk_mb=sum(_amount(slot, "disk") for slot in slots) // 1024 or None,
        gpus=(Gpus(sample.get("gpus_devicename"), total("gpus"), free("gpus")),) if total("gpus") else (),
        architecture=_ARCHITECTURES.get(architecture, architecture) or None,
        opsys="-".join(filter(None, opsys)) or None,
        virtual_memory_mb=_amount(sample, "totalvirtualmemory") // 1024 or None,
    )
