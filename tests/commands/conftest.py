import pytest

from testbed import condor
from testbed.standins.lsf import OpenLava
from testbed.standins.pbs import OpenPbs, Torque
from tests.prerequisites import need_programs, unavailable

STAND_INS = {"openpbs": ("pbs", OpenPbs), "torque": ("pbs", Torque), "openlava": ("lsf", OpenLava)}
KINDS = ["local", "slurm-over-ssh", "slurm-here", "condor-here", "apart-here", "openpbs-over-ssh", "openlava-here"]


QUICK_POOL = "CLAIM_WORKLIFE = 0\nJOB_DEFAULT_REQUESTMEMORY = 128"


def need_condor():
    need_programs(*condor.PROGRAMS, "unshare")
    if not condor.can_run_our_jobs():
        unavailable("HTCondor takes no jobs from root, and there are no user namespaces")


@pytest.fixture(scope="session")
def condor_pool():
    need_condor()
    with condor.CondorPool("pool", 4, QUICK_POOL, ours=True) as pool:
        yield pool


@pytest.fixture(scope="session")
def pool_apart():
    need_condor()
    with condor.PoolApart("apart", 4, QUICK_POOL) as pool:
        yield pool


@pytest.fixture
def apart(pool_apart, user):
    """A pool whose jobs see neither the user's folders nor the work folder."""
    pool_apart.hide(user.home, user.folder, user.workdir("north"))
    yield pool_apart
    pool_apart.remove_all()


@pytest.fixture
def pool(condor_pool):
    """With an empty queue."""
    yield condor_pool
    condor_pool.remove_all()


@pytest.fixture
def join(request, user):
    """Gives the user a cluster `north` of HTCondor or a stand-in, and returns its server."""

    def joined(kind, **settings):
        name, _, way = kind.partition("-")
        if name in ("condor", "apart"):
            system, server = "condor", request.getfixturevalue("pool" if name == "condor" else name)
        else:
            system, server = STAND_INS[name][0], STAND_INS[name][1]().__enter__()
            request.addfinalizer(server.__exit__)
        settings = {"system": system, "bin_path": str(server.bin_path)} | settings
        if way == "over-ssh":
            user.add(request.getfixturevalue("bed"), "north", **settings)
        else:
            user.configure("north", **settings)
        return server

    return joined


@pytest.fixture(params=KINDS)
def anywhere(request, user, join):
    """The user, with one cluster of each kind in turn."""
    if request.param == "slurm-over-ssh":
        user.add(request.getfixturevalue("bed"), "north", queues=["main"])
    elif request.param == "slurm-here":
        north = request.getfixturevalue("bed").clusters["north"]
        user.configure("north", system="slurm", batch_env={"SLURM_CONF": north.environment["SLURM_CONF"]})
    elif request.param != "local":
        join(request.param)
    return user
