"""The ways in which real clusters break tools like this one, and the tests that show each being withstood."""

import importlib

import pytest

from jobferry.batch.base import Access
from jobferry.batch.pbs.survey import survey
from tests.recordings.replay import Replay

CAMPAIGN = "faults.test_campaign.test_every_kind_of_fault_takes_effect_and_breaks_no_guarantee"
PITFALLS = {
    "sbatch times out, but took the job": [
        CAMPAIGN,
        "commands.test_tickets.test_a_doubtful_sbatch_runs_the_job_once",
        "commands.test_tickets.test_a_batch_job_that_arrives_after_its_ticket_was_revoked_runs_nothing",
    ],
    "the client dies while submitting": [
        CAMPAIGN,
        "commands.test_tickets.test_a_killed_client_is_followed_up_by_the_next_command",
    ],
    "a query fails, or the file system lags": [
        "commands.test_tickets.test_silence_is_not_an_outcome",
        "faults.test_schedulers.test_records_that_lag_are_waited_for",
    ],
    "ids are reused; accounting is old, late or off": [
        "faults.test_schedulers.test_an_id_that_another_job_has_now_is_neither_believed_nor_cancelled",
        "faults.test_schedulers.test_accounting_that_is_old_late_or_off_decides_nothing",
    ],
    "a job is killed at its time limit": [
        "faults.test_schedulers.test_a_job_that_slurm_stops_at_its_limit_is_no_success",
        "commands.test_contract.test_a_job_stopped_at_its_time_limit_fails_even_if_it_exits_with_0",
    ],
    "a job is preempted and requeued": [
        "commands.test_slurm.test_a_preempted_job_runs_again",
        "faults.test_schedulers.test_a_job_that_is_requeued_all_the_same_has_one_copy_and_two_attempts",
    ],
    "login needs a one-time code": ["faults.test_login_nodes.test_a_one_time_code_is_asked_for_once_and_only_by_login"],
    "banners and start-up files print text": [
        "faults.test_login_nodes.test_banners_and_chatty_start_up_files_change_nothing"
    ],
    "the login shell is tcsh or fish": ["faults.test_login_nodes.test_the_login_shell_need_not_read_sh"],
    "module is not defined in a batch job": ["faults.test_login_nodes.test_module_is_defined_only_in_a_login_shell"],
    "sshd drops bursts of connections": ["faults.test_login_nodes.test_a_burst_of_commands_makes_one_connection"],
    "each login lands on another node": ["faults.test_login_nodes.test_each_command_may_land_on_another_node"],
    "the site rations queries": [
        "faults.test_schedulers.test_one_query_serves_any_number_of_jobs",
        "commands.test_slurm.test_poll_interval_holds_across_processes_while_results_are_still_seen",
    ],
    "a cap on submitted jobs counts other jobs too": [
        "commands.test_slurm.test_a_cap_on_submitted_jobs_is_back_pressure",
        "commands.test_slurm.test_a_cap_that_other_jobs_fill_is_told_from_a_limit_on_size",
    ],
    "arrays are capped": [
        "commands.test_slurm.test_arrays_keep_to_the_sites_limit",
        "commands.test_batch_systems.test_calls_grow_with_parcels_not_jobs",
    ],
    "Slurm accepts a job that can never start": [
        "commands.test_slurm.test_a_partition_that_is_down_or_too_short_is_passed_over_though_sbatch_would_accept",
        "commands.test_slurm.test_a_job_that_would_wait_for_ever_is_taken_back",
    ],
    "a routing queue accepts what fits no destination": [
        "batch.test_pbs_survey.test_a_routing_queue_takes_what_a_destination_would",
        "broker.test_routes.test_a_job_that_fits_none_hears_of_the_nearest",
    ],
    "accounts and QOS differ, and cannot be looked up": [
        "commands.test_slurm.test_a_cap_on_submitted_jobs_is_back_pressure",
        "batch.test_slurm_survey.test_access_is_unknown_when_accounting_is_silent",
    ],
    "sites want different directives": [
        "commands.test_slurm.test_requests_reach_slurm_with_overrides_and_environments",
        "batch.test_controls.test_directives_replace_our_requests",
    ],
    "LSF's unit of memory varies": [
        "batch.test_controls.test_requests",
        "batch.test_controls.test_an_older_lsf_has_its_memory_unit_looked_up",
    ],
    "PBS garbles and wraps its records": ["faults.test_pitfalls.test_one_garbled_pbs_job_does_not_hide_the_cluster"],
    "scratch is purged by age": [
        "faults.test_schedulers.test_nothing_arrives_with_a_time_that_a_purge_would_take_for_old",
        "commands.test_cache.test_an_entry_that_was_changed_or_purged_is_sent_again",
        "commands.test_tickets.test_a_claim_that_is_purged_under_its_runner_is_not_made_again",
    ],
    "large inputs are used again": ["commands.test_cache.test_only_new_content_is_sent"],
    "the disk fills during an upload": [
        CAMPAIGN,
        "commands.test_tickets.test_an_upload_that_fails_is_never_used_and_the_job_goes_elsewhere",
    ],
    "the journal is on NFS": ["journal.test_formats.test_it_keeps_to_what_is_safe_on_nfs"],
    "clocks and time zones differ": [
        "faults.test_schedulers.test_this_machines_clock_and_zone_are_not_the_clusters",
        "batch.test_controls.test_a_start_time_is_by_the_clusters_clock",
    ],
    "commands hang, or fail to say that there are no jobs": [
        "commands.test_slurm.test_silent_clusters_are_asked_side_by_side_and_left_out",
        "batch.test_lsf_survey.test_daemons_that_are_down_are_noticed_before_a_command_can_hang",
        "batch.test_lsf_survey.test_an_empty_list_is_not_a_failure",
        "batch.test_condor_survey.test_no_jobs_is_not_a_failure",
        "commands.test_batch_systems.test_a_server_that_is_down_is_not_taken_for_an_empty_queue",
    ],
    "batch systems miscount their jobs and CPUs": [
        "provider.test_figures.test_pbs",
        "provider.test_figures.test_lsf",
        "provider.test_figures.test_condor",
        "batch.test_pbs_survey.test_a_waiting_array_counts_as_its_members",
    ],
}


@pytest.mark.parametrize("pitfall", PITFALLS)
def test_its_tests_exist(pitfall):
    assert PITFALLS[pitfall]
    for module, _, name in (test.rpartition(".") for test in PITFALLS[pitfall]):
        assert callable(getattr(importlib.import_module(f"tests.{module}"), name))


@pytest.mark.parametrize("recording", ["openpbs", "torque"])
@pytest.mark.parametrize("garbled", ['comment = a "b\\ \x01,}\nno key here', "Resource_List.walltime = soon"])
def test_one_garbled_pbs_job_does_not_hide_the_cluster(recording, garbled):
    pbs = Replay(recording)
    pbs.edit("qstat -f -t", "    queue = short\n", f"    queue = sh\n\tort\n    {garbled}\n")
    found, clean = (survey(each, Access("site")) for each in (pbs, Replay(recording)))
    assert [(queue.name, queue.running, queue.queued) for queue in found.queues] == [
        (queue.name, queue.running, queue.queued) for queue in clean.queues
    ]
