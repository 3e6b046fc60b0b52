# shellcheck shell=sh disable=SC2034,SC2154
# Running one job, and recording what becomes of it.

# A claim that was purged is not made again: its jobs would pass for ones that never started.
# It is opened to find out, as NFS answers a mere test from its cache.
jf_try_to_record() {
    true <"$jf_claim" && printf '%s .\n' "$*" >>"$jf_claim"
}

# Nothing may follow a record that is lost or torn: an end would hide a missing output, or a job run unseen.
jf_record() {
    jf_try_to_record "$@" || exit 1
}

jf_read_clock() {
    # Reading a file spares a process for each job.
    if [ -r /proc/uptime ]; then read -r jf_now _ </proc/uptime; else jf_now=$(date +%s); fi
}

jf_is_cancelled() {
    [ -e "$jf_parcel/cancel/$1" ] || [ -e "$jf_parcel/cancel/all" ]
}

jf_make_folders() {
    cd "$jf_parcel/jobs" && mkdir -p "$@"
}

# NUMBER VALUE...
jf_run_job() {
    jf_position=$((jf_position + 1))
    [ "$jf_position" -gt "$jf_done" ] && [ -z "$jf_leaving" ] || return 0
    if jf_must_leave; then
        jf_leaving=yes
        return
    fi
    jf_done=$jf_position jf_job=$1 jf_home=$jf_parcel/jobs/$1 jf_trouble=unable jf_shared=''
    if jf_is_cancelled "$jf_job"; then
        jf_record skip "$jf_job"
    elif { [ -z "$jf_staging$jf_stage_failed" ] && cd "$jf_home/work"; } || jf_prepare "$@" 2>"$jf_home/notes"; then
        [ -n "$jf_signalled" ] || jf_execute "$@"
    elif [ -z "$jf_signalled" ]; then
        jf_record "$jf_trouble" "$jf_job"
        jf_count_outcome failure
    fi
}

# Whether this lane should leave the next job to another.
jf_must_leave() {
    if [ -n "$jf_signalled" ] || [ -e "$jf_parcel/halt" ]; then return 0; fi
    [ "$jf_budget_s" -gt 0 ] && [ -n "$jf_has_run" ] || return 1
    jf_read_clock
    jf_used_s=$((${jf_now%.*} - jf_began))
    if [ "$jf_limit_s" -gt 0 ]; then
        [ $((jf_used_s + jf_limit_s + 2 * jf_tick_s + 10)) -gt "$jf_budget_s" ]
    else
        [ $((2 * jf_used_s)) -gt "$jf_budget_s" ] || [ $((jf_used_s + 3 * jf_longest_s + 10)) -gt "$jf_budget_s" ]
    fi
}

jf_prepare() {
    if [ "$jf_stage" = failed ]; then
        echo "jobferry: the cluster's set-up failed:" >&2
        tail -n 5 "$jf_parcel/logs/$jf_index" >&2
        return 1
    fi
    jf_old=''
    cd "${jf_place:-$jf_home/work}" && jf_stage_in "$@" || return
    if [ -n "$jf_old" ]; then jf_mark_start; elif [ -n "$jf_tell_changes" ]; then : >"$jf_home/staged"; fi
}

jf_execute() {
    [ "$jf_listed" = "$jf_tasks" ] || jf_list_hosts
    [ -n "$jf_has_run" ] || jf_record first "$jf_job"
    jf_has_run=yes jf_delivered=yes
    jf_read_clock
    jf_started=${jf_now%.*}
    jf_record start "$jf_job" "$jf_host" "$jf_now" "$jf_limit_s"
    # Again, since a client that left the marker and then saw no start has called the job cancelled.
    if jf_is_cancelled "$jf_job"; then
        jf_record stop "$jf_job" cancelled
        jf_code=143
    else
        (jf_launch "$@") </dev/null >"$jf_home/stdout" 2>"$jf_home/stderr" 9>&-
        jf_code=$?
    fi
    jf_read_clock
    [ -z "$jf_shared" ] || jf_check_shared
    jf_conclude "$@"
    [ "$jf_code" -ne 0 ] || jf_stage_out "$@"
    # An input that the job replaced with an older file must look changed too.
    [ -z "$jf_tell_changes" ] ||
        find . ! -type d -cnewer "$jf_home/staged" ! -newer "$jf_parcel/complete" -exec touch -h {} +
    [ -z "$jf_signalled" ] || jf_record signal "$jf_job"
    [ -n "$jf_delivered" ] || jf_record missing "$jf_job"
    jf_record end "$jf_job" "$jf_code" "$jf_now"
    [ $((${jf_now%.*} - jf_started)) -le "$jf_longest_s" ] || jf_longest_s=$((${jf_now%.*} - jf_started))
    if [ "$jf_code$jf_delivered" = 0yes ]; then jf_count_outcome success; else jf_count_outcome failure; fi
}

# A sweep whose first jobs all fail is halted, so that the client can decide about the rest.
jf_count_outcome() {
    [ "$jf_patience" -gt 0 ] || return 0
    if [ "$1" = success ]; then : >"$jf_parcel/works"; fi
    jf_patience=$((jf_patience - 1))
    if [ -e "$jf_parcel/works" ]; then jf_patience=0; elif [ "$jf_patience" -eq 0 ]; then : >"$jf_parcel/halt"; fi
}
