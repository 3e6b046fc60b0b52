"""What the pages say of real jobs."""

import re

from jobferry.web.wording import as_on_a_terminal


def test_queues_show_their_load_and_a_silent_cluster_is_named(user, bed, dashboard):
    user.add(bed, "south")
    user.add(bed, "north", queues=["main"])
    bed.clusters["south"].occupy(waiting=1)
    user("submit", "--cluster", "north", "--", "sleep", "600")
    user.add(bed, "north", bin_path=user.stand_in("squeue", "echo no controller >&2; exit 1"))
    served = dashboard()
    served.await_text("/", "main 2 of 2 1 1 0 1h")
    # Two jobs of half an hour's limit are ahead.
    assert re.search(r"main 2 of 2 1 1 0 1h about (\d+m|1h)", served.text("/"))
    served.await_text("/", "north cannot be asked, so its jobs may show an old state: no controller")
    served.await_text("/1.1", "(last known)")


def test_it_asks_no_more_often_than_the_poll_interval_and_sends_nothing(user, bed, dashboard):
    asked = user.folder / "asked"
    bin_path = user.stand_in("squeue", f'echo >> {asked}; PATH=${{PATH#*:}} exec squeue "$@"')
    user.add(bed, "south", bin_path=bin_path, poll_interval="1h")
    user("submit", "--retries", "1", "--", *user.counted("echo first try; false"))
    before = asked.read_text()
    served = dashboard()
    served.await_text("/1", "1 held")
    served.await_text("/", "poll interval 1h")
    assert "Output of attempt 1 first try" in served.text("/1.1/log")
    assert (asked.read_text(), user.starts()) == (before, ["1.1"])


def test_a_job_shows_every_attempt_and_the_end_of_a_long_log(user, dashboard):
    user("run", "--retries", "1", "--", "sh", "-c", r"seq 100000; printf '\377'; exit 4", status=4)
    served = dashboard()
    attempt = r"Attempt (\d) · local/\S+ failed \(exit\) Why here \w"
    assert re.findall(attempt, served.text("/1.1")) == ["2", "1"]
    log = served.text("/1.1/log")
    assert "Only the end" in log
    assert "99999 100000 \ufffd" in log
    assert " 50000 " not in log
    user("clean", "--force", "1")
    assert "was cleaned" in served.text("/1.1/log")
    assert "since cleaned" in served.text("/1")


def test_jobs_are_listed_a_page_at_a_time_and_by_cause(user, dashboard):
    script = "case {n} in 7|55) exit 1;; 9) ;; *) touch out;; esac"
    user("run", "--each", "n=1..60", "--output", "out", "--", "sh", "-c", script, status=1)
    served = dashboard()
    served.await_text("/", "Failures by cause exit 2 1.7 and 1 more")
    assert "missing-output 1 1.9" in served.text("/")

    def listed(query):
        return [int(number) for number in re.findall(r" n=(\d+)", served.text(f"/1?{query}"))]

    assert listed("") == list(range(1, 51))
    assert listed("after=50") == list(range(51, 61))
    assert listed("state=failed") == [7, 9, 55]
    assert listed("cause=exit&after=7") == [55]


def test_a_log_reads_as_on_a_terminal():
    assert as_on_a_terminal(b"\x1b[1;31mred\x1b[0m\r\n10%\r100%\n") == "red\n100%\n"
