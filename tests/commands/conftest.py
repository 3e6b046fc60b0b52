import pytest


@pytest.fixture(params=["local", "slurm-over-ssh", "slurm-here"])
def anywhere(request, user):
    """The user, with one cluster of each kind in turn."""
    if request.param == "slurm-over-ssh":
        user.add(request.getfixturevalue("bed"), "north", queues=["main"])
    elif request.param == "slurm-here":
        north = request.getfixturevalue("bed").clusters["north"]
        user.configure("north", system="slurm", batch_env={"SLURM_CONF": north.environment["SLURM_CONF"]})
    return user
