"""A wait's timeout holds even if the scheduler is frozen."""


def test_wait_gives_up_while_the_scheduler_has_not_answered(user, bed):
    user.add(bed, "north", queues=["main"])
    user("submit", "--", "sleep", 100)
    answered = user.folder / "answered"
    user.add(bed, "north", queues=["main"], bin_path=user.stand_in("squeue", f"sleep 10; touch {answered}; exit 1"))
    said = user("wait", "--timeout", 1, 1, status=1).stderr
    assert "The time is up" in said
    assert "north cannot be asked" in said
    assert not answered.exists()
