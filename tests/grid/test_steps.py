"""The specification's "Obtain a list of available clusters from a central GIIS", on real slapd."""

import pytest

from jobferry.grid.discovery import discover
from jobferry.model.errors import InputError, JobferryError
from testbed.grid import Giis, dead_index
from tests.grid.samples import NOBODY, names


def find(*indexes, tell=lambda text: None):
    return discover([getattr(index, "url", index) for index in indexes], NOBODY, 20, tell)


def test_step_1_asks_the_first_index(start, north, south):
    assert names(find(start(Giis([south])), start(Giis([north])))) == ["south"]


def test_step_2_stops_at_the_first_list(start, north, south):
    first, second = start(Giis([north])), start(Giis([south]))
    find(first, second)
    assert (first.queries, second.queries) == (1, 0)


def test_step_2_takes_an_empty_list_for_none(start, north):
    assert names(find(start(Giis()), start(Giis([dead_index()])), start(Giis([north])))) == ["north"]


def test_step_3_ends_a_round_only_after_the_last_index(start, north, south):
    first, last = start(Giis([north], failures=1)), start(Giis([south]))
    assert names(find(first, dead_index(), last)) == ["south"]
    assert first.queries == 1


def test_step_4_asks_the_next_index(start, north):
    dead, told = dead_index(), []
    assert names(find(dead, start(Giis([north])), tell=told.append)) == ["north"]
    assert told == [f"{dead.lower()}: cannot be reached: Connection refused"]


def test_step_5_stops_at_a_later_list_too(start, north, south):
    second, third = start(Giis([north])), start(Giis([south]))
    assert names(find(dead_index(), second, third)) == ["north"]
    assert third.queries == 0


def test_step_6_gives_up_after_five_rounds(start, north):
    failing, empty, told = start(Giis([north], failures=5)), start(Giis()), []
    with pytest.raises(JobferryError) as stop:
        find(failing, empty, dead_index(), tell=told.append)
    heading, *causes = str(stop.value).split("\n  ")
    assert heading == "could not retrieve cluster list from giis"
    assert [cause.split(": ", 1)[1] for cause in causes] == [
        "refused to search mds-vo-name=index,o=grid (unavailable)",
        "lists no cluster",
        "cannot be reached: Connection refused",
    ]
    assert (failing.queries, empty.queries) == (5, 5)
    assert told == causes


def test_step_7_begins_again_with_the_first_index(start, north, south):
    first, second = start(Giis([north], failures=4)), start(Giis([south], failures=4))
    assert names(find(first, second)) == ["north"]
    assert (first.queries, second.queries) == (5, 4)


def test_step_8_asks_each_gris_for_its_queues(start, north, south):
    clusters = find(start(Giis([north, south])))
    assert {cluster.name: names(cluster.queues) for cluster in clusters} == {"north": ["main"], "south": ["main"]}


def test_there_is_no_default_index():
    with pytest.raises(InputError, match="no index was given"):
        find()
