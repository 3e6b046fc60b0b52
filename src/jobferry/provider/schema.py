"""The part of GLUE 1.3 that is published here. A directory refuses a whole entry for one value that breaks it."""

from enum import Enum

from msgspec import Struct

NO_LIMIT = 999_999_999
NEVER_S = 2_146_660_842  # GLUE's waiting time for a job that will not start.
STATUSES = {(True, True): "Production", (True, False): "Queueing", (False, True): "Draining", (False, False): "Closed"}
"""By whether a queue takes jobs, and whether it starts them."""


class Syntax(Enum):
    TEXT = ""
    LIST = "*"
    NUMBER = "#"
    BOOLEAN = "?"


class Attribute(Struct, frozen=True):
    name: str
    syntax: Syntax
    object_class: str


class Kind(Struct, frozen=True, eq=False):
    naming: str  # The attribute in its DN.
    classes: tuple[str, str]  # Its top class and its own.
    attributes: dict[str, Attribute]  # By name in lower case.


def _attributes(object_class: str, names: str, prefix: str | None = None) -> list[Attribute]:
    """Each name ends in its syntax's mark."""
    stems = {name.rstrip("*#?"): name for name in names.split()}
    prefix = object_class if prefix is None else prefix
    return [Attribute(prefix + stem, Syntax(name[len(stem) :]), object_class) for stem, name in stems.items()]


def _kind(top: str, naming: str, object_class: str, **names_by_class: str) -> Kind:
    attributes = [
        *_attributes("GlueSchemaVersion", "Major# Minor#"),
        *_attributes("GlueKey", "ChunkKey* ForeignKey*", prefix="Glue"),
        *_attributes("GlueInformationService", "URL"),
        *(attribute for owner, names in names_by_class.items() for attribute in _attributes(owner, names)),
    ]
    return Kind(object_class + naming, (top, object_class), {each.name.lower(): each for each in attributes})


CE = _kind(
    "GlueCETop",
    "UniqueID",
    "GlueCE",
    GlueCE="UniqueID Name HostingCluster ImplementationName ImplementationVersion Capability*",
    GlueCEInfo="TotalCPUs# LRMSType LRMSVersion GRAMVersion HostName GatekeeperPort ContactString* JobManager "
    "ApplicationDir DataDir DefaultSE",
    GlueCEState="RunningJobs# WaitingJobs# TotalJobs# Status WorstResponseTime# EstimatedResponseTime# FreeCPUs# "
    "FreeJobSlots#",
    GlueCEPolicy="Priority# MaxRunningJobs# MaxTotalJobs# MaxWaitingJobs# MaxCPUTime# MaxWallClockTime# "
    "MaxObtainableCPUTime# MaxObtainableWallClockTime# AssignedJobSlots# MaxSlotsPerJob# Preemption#",
    GlueCEAccessControlBase="Rule*",
)
CLUSTER = _kind("GlueClusterTop", "UniqueID", "GlueCluster", GlueCluster="UniqueID Name Service* TmpDir WNTmpDir")
SUBCLUSTER = _kind(
    "GlueClusterTop",
    "UniqueID",
    "GlueSubCluster",
    GlueSubCluster="UniqueID Name TmpDir WNTmpDir PhysicalCPUs# LogicalCPUs#",
    GlueHostApplicationSoftware="RunTimeEnvironment*",
    GlueHostArchitecture="PlatformType SMPSize#",
    GlueHostBenchmark="SI00# SF00#",
    GlueHostMainMemory="RAMSize# RAMAvailable# VirtualSize# VirtualAvailable#",
    GlueHostNetworkAdapter="OutboundIP? InboundIP? Name IPAddress MTU#",
    GlueHostOperatingSystem="Name Release Version",
    GlueHostProcessor="Vendor Model Version ClockSpeed# InstructionSet OtherDescription CacheL1# CacheL1I# "
    "CacheL1D# CacheL2#",
    GlueHostProcessorLoad="Last1Min# Last5Min# Last15Min#",
    GlueHostSMPLoad="Last1Min# Last5Min# Last15Min#",
)
FILE_SYSTEM = _kind(
    "GlueClusterTop",
    "Name",
    "GlueHostRemoteFileSystem",
    GlueHostRemoteFileSystem="Name Root Size# AvailableSpace# ReadOnly? Type Server*",
)
BINDING_GROUP = _kind("GlueGeneralTop", "CEUniqueID", "GlueCESEBindGroup", GlueCESEBindGroup="CEUniqueID SEUniqueID*")
BINDING = _kind(
    "GlueGeneralTop", "SEUniqueID", "GlueCESEBind", GlueCESEBind="SEUniqueID CEUniqueID CEAccesspoint MountInfo*"
)
