#!/bin/sh
# Runs inside a batch job: claims tickets, and runs the jobs in each ticket's spec.
#   runner.sh PARCEL_FOLDER
# What happens is appended to the ticket, one record a line. A record ends in " ." so that
# a line that is only half written is never believed. Every name here starts with jf_,
# since assigning to a variable that the user exported would change it for the job.

# These come from parcel.sh and the spec.
# shellcheck disable=SC2154
# The spec calls the functions.
# shellcheck disable=SC2317
# Every sh in use has test's -nt.
# shellcheck disable=SC3013

jf_parcel=$1
jf_stage=${2:-}
cd "$jf_parcel" || exit 1
# shellcheck disable=SC1091
. ./parcel.sh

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

# --- Stopping a job -----------------------------------------------------------------

# [apart]: only those outside the runner's process group.
jf_job_processes() {
    ps -A -o pid= -o ppid= -o pgid= | awk -v runner=$$ -v watchdog="$jf_watchdog" -v apart="${1:-}" '
        { parent[$1] = $2; group[$1] = $3 }
        END {
            for (pid in parent) {
                for (up = pid; up in parent && up != runner && up != watchdog && up + 0 > 1; up = parent[up]) continue
                if (up == runner && pid != runner && !(apart && group[pid] == group[runner])) print pid
            }
        }'
}

# JOB: where there is a /proc, those that have left their parents but kept their variables.
jf_job_orphans() {
    grep -lszxF "JOBFERRY_HOSTFILE=$jf_lane.hosts" /proc/[0-9]*/environ 2>/dev/null |
        while IFS=/ read -r _ _ jf_process _; do
            if grep -qszxF "JOBFERRY_INDEX=$1" "/proc/$jf_process/environ"; then echo "$jf_process"; fi
        done
}

# shellcheck disable=SC2086
jf_stop_job() {
    jf_processes=$(jf_job_processes && jf_job_orphans "$1")
    # If another job has started since, these processes are not the ones to stop.
    [ "$(tail -n 1 "$jf_claim")" = "$jf_last" ] || return 0
    trap '' TERM
    jf_try_to_record stop "$1" "$2" || kill -KILL $$
    kill -TERM $jf_processes 2>/dev/null
    for _ in 1 2 3 4 5; do
        jf_left=
        for jf_process in $jf_processes; do
            kill -0 "$jf_process" 2>/dev/null && jf_left=yes
        done
        [ -n "$jf_left" ] || break
        sleep 1
    done
    [ "$(tail -n 1 "$jf_claim")" != "stop $1 $2 ." ] || jf_processes="$jf_processes $(jf_job_processes)"
    [ -z "$jf_left" ] || kill -KILL $jf_processes 2>/dev/null
    trap jf_pass_on_term TERM
}

# A batch system may signal only our process group, which a job can leave.
# shellcheck disable=SC2046
jf_pass_on_term() {
    kill $! 2>/dev/null
    [ ! -s "$jf_lane" ] || kill -TERM $(jf_job_processes apart) 2>/dev/null
    exit
}

jf_watch() {
    trap jf_pass_on_term TERM
    jf_watchdog=$(exec sh -c 'echo $PPID')
    while kill -0 $$ 2>/dev/null && [ -e "$jf_lane" ]; do
        sleep "$jf_tick_s" &
        wait $!
        jf_read_clock
        # A changing pulse shows a runner that lives on, though the batch system has forgotten it.
        echo "$jf_now" >"$jf_parcel/pulses/$jf_index"
        { read -r jf_claim <"$jf_lane"; } 2>/dev/null || continue
        jf_claim=$jf_parcel/$jf_claim
        jf_last=$(tail -n 1 "$jf_claim" 2>/dev/null)
        # shellcheck disable=SC2086
        set -- $jf_last
        [ "${1:-} ${6:-}" = "start ." ] || continue
        if jf_is_cancelled "$2"; then
            jf_stop_job "$2" cancelled
        elif [ "$5" -gt 0 ] && awk "BEGIN { exit !($jf_now - $4 >= $5) }"; then
            jf_stop_job "$2" timeout
        fi
    done
}

jf_is_cancelled() {
    [ -e "$jf_parcel/cancel/$1" ] || [ -e "$jf_parcel/cancel/all" ]
}

# --- What a spec's jf_stage_in and jf_stage_out may call ------------------------------

jf_make_room() {
    case $1 in */*) mkdir -p "./${1%/*}" ;; esac
}

# Tells the client to send an input again.
jf_stale() {
    printf 'jobferry: the input %s was changed or deleted in the cache\n' "$1" >&2
    jf_trouble=stale
    return 1
}

jf_intact() {
    if [ ! -f "$jf_cache/$1" ] || [ "$jf_cache/$1" -nt "$jf_parcel/complete" ]; then jf_stale "$2"; fi
}

jf_copy_file() {
    jf_intact "$1" "$2" && jf_make_room "$2" && cp -pf "$jf_cache/$1" "./$2"
}

jf_link_file() {
    jf_intact "$1" "$2" && jf_make_room "$2" && ln -sf "$jf_cache/$1" "./$2"
}

# A tree is two folders of links into the cache: the files to copy, and those to link.
jf_copy_tree() {
    jf_tree=$jf_parcel/../$1
    jf_count=$(find -L "$jf_tree" -type f ! -newer "$jf_parcel/complete" -exec printf '%.0s\n' {} + | wc -l)
    [ $((jf_count)) -eq "$3" ] || jf_stale "$2" || return
    mkdir -p "./$2" && cp -RLpf "$jf_tree/copy/." "./$2" || return
    [ ! -d "$jf_tree/link" ] || cp -RPf "$jf_tree/link/." "./$2"
}

jf_use_checkpoint() {
    jf_folder=${jf_parcel%/*}/checkpoints/$jf_job
    mkdir -p "$jf_folder" && jf_link "$jf_folder" "$1"
}

jf_link() {
    ls -dL "$1" >/dev/null && jf_make_room "$2" && ln -s "$1" "./$2"
}

# URL OPTION...: it may hold a secret, so it is kept out of the process list.
jf_curl() {
    jf_address=$(printf '%s\n' "$1" | sed 's/[\\"]/\\&/g' | tr -d '\r\n')
    shift
    printf 'url = "%s"\n' "$jf_address" | curl --config - --fail --silent --show-error --location --globoff \
        --retry 2 --connect-timeout 30 --speed-limit 1 --speed-time 300 --proto =http,https,ftp,ftps "$@"
}

jf_download() {
    jf_make_room "$2" && jf_curl "$1" --output "./$2" && touch -r "$jf_parcel/complete" "./$2"
}

jf_missing() {
    printf 'jobferry: %s\n' "$1" >>"$jf_home/notes"
    jf_delivered=
}

jf_expect() {
    [ -e "./$1" ] || jf_missing "the job did not make its output $1"
}

jf_expect_change() {
    if [ ! -e "./$1" ] || { [ -f "$jf_parcel/complete" ] && [ "./$1" -nt "$jf_parcel/complete" ]; }; then return 0; fi
    [ -n "$(find "./$1" -prune -cnewer "$jf_home/staged")" ] ||
        jf_missing "its output $1 came with the inputs, and the job did not write it"
}

jf_expect_match() {
    [ ! -e "./$1" ] || return 0
    case $1 in
        *'**'*) [ -n "$(find . | grep -E -e "$2" | head -n 1)" ] ;;
        # With IFS empty the pattern is expanded, but never split or run.
        *) (IFS='' && for jf_match in ./$1; do [ -e "$jf_match" ]; exit; done) ;;
    esac || jf_missing "the job made no file that matches its output $1"
}

jf_upload() {
    jf_expect "$1"
    [ ! -e "./$1" ] || jf_curl "$2" --output /dev/null --upload-file "./$1" 2>>"$jf_home/notes" ||
        jf_missing "the output $1 could not be uploaded"
}

jf_deliver_listed() {
    jf_expect "$1"
    [ -e "./$1" ] || return 0
    while read -r jf_name jf_url _ || [ -n "$jf_name" ]; do
        jf_name=${jf_name%/}
        case /$jf_name/ in
            //) ;;
            //* | */../*) jf_missing "$1 lists $jf_name, which is outside the job's folder" ;;
            *) case $jf_url in
                '' | '""')
                    jf_expect "$jf_name"
                    (jf_work=$PWD && mkdir -p "$jf_home/listed" && cd "$jf_home/listed" &&
                        jf_link "$jf_work/$jf_name" "$jf_name") 2>/dev/null
                    ;;
                *) jf_upload "$jf_name" "$jf_url" </dev/null ;;
            esac ;;
        esac
    done <"./$1"
}

# NAME INDEX: move it out of the submission's folder, so that it outlives `clean`.
jf_keep() {
    [ -n "$jf_delivered" ] || return 0
    jf_kept=$PWD/$1
    if [ -z "$jf_place" ]; then
        jf_kept=${jf_parcel%/*/*}/kept/${jf_parcel##*/}-$jf_job-$2
        # What a link leads to may be cleaned away, so an output with links in it is copied.
        if [ -n "$(find "./$1" -type l | head -n 1)" ]; then jf_mover='cp -RL'; else jf_mover='mv'; fi
        (umask 077 && mkdir -p "${jf_kept%/*}" && $jf_mover "./$1" "$jf_kept") 2>>"$jf_home/notes" ||
            jf_missing "the output $1 could not be kept"
        # Later jobs get links to it.
        find "$jf_kept" -type f -exec chmod a-w {} +
    fi
    if [ -d "$jf_kept" ]; then jf_kind=folder; else jf_kind='file'; fi
    jf_record kept "$jf_job" "$2" "$jf_kind" "$(du -skL "$jf_kept" | awk '{ print $1; exit }')"
}

# --- Running a job --------------------------------------------------------------------

jf_make_folders() {
    cd "$jf_parcel/jobs" && mkdir -p "$@"
}

jf_prepare() {
    if [ "$jf_stage" = failed ]; then
        echo "jobferry: the cluster's set-up failed:" >&2
        tail -n 5 "$jf_parcel/logs/$jf_index" >&2
        return 1
    fi
    cd "${jf_place:-$jf_home/work}" && jf_stage_in "$@" || return
    [ -z "$jf_tell_changes" ] || : >"$jf_home/staged"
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

# A sweep whose first jobs all fail is halted, so that the client can decide about the rest.
jf_count_outcome() {
    [ "$jf_patience" -gt 0 ] || return 0
    if [ "$1" = success ]; then : >"$jf_parcel/works"; fi
    jf_patience=$((jf_patience - 1))
    if [ -e "$jf_parcel/works" ]; then jf_patience=0; elif [ "$jf_patience" -eq 0 ]; then : >"$jf_parcel/halt"; fi
}

# NUMBER VALUE...
jf_run_job() {
    jf_position=$((jf_position + 1))
    [ "$jf_position" -gt "$jf_done" ] && [ -z "$jf_leaving" ] || return 0
    if jf_must_leave; then
        jf_leaving=yes
        return
    fi
    jf_done=$jf_position jf_job=$1 jf_home=$jf_parcel/jobs/$1 jf_trouble=unable
    if jf_is_cancelled "$jf_job"; then
        jf_record skip "$jf_job"
    elif { [ -z "$jf_staging$jf_stage_failed" ] && cd "$jf_home/work"; } || jf_prepare "$@" 2>"$jf_home/notes"; then
        [ -n "$jf_signalled" ] || jf_execute "$@"
    elif [ -z "$jf_signalled" ]; then
        jf_record "$jf_trouble" "$jf_job"
        jf_count_outcome failure
    fi
}

# One line for each task. A batch system may list a host for each CPU, so its list is thinned evenly.
# Packed jobs have one task each, so a lane writes this once, and starts no process for it.
# shellcheck disable=SC2034
jf_list_hosts() {
    jf_listed=$jf_tasks jf_nodes=1
    echo "$jf_host" >"$jf_lane.hosts"
    [ "$jf_tasks" -gt 1 ] || return 0
    jf_allocation | awk -v tasks="$jf_tasks" -v own="$jf_host" '
        NF { slots[count++] = $1 }
        END { for (task = 0; task < tasks; task++) print (count ? slots[int(task * count / tasks)] : own) }
    ' >"$jf_lane.hosts"
    jf_nodes=$(($(sort -u "$jf_lane.hosts" | wc -l)))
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
    jf_conclude "$@"
    [ "$jf_code" -ne 0 ] || jf_stage_out "$@"
    # An input that the job replaced with an older file must look changed too.
    [ -z "$jf_tell_changes" ] ||
        find . -type f -cnewer "$jf_home/staged" ! -newer "$jf_parcel/complete" -exec touch {} +
    [ -z "$jf_signalled" ] || jf_record signal "$jf_job"
    [ -n "$jf_delivered" ] || jf_record missing "$jf_job"
    jf_record end "$jf_job" "$jf_code" "$jf_now"
    [ $((${jf_now%.*} - jf_started)) -le "$jf_longest_s" ] || jf_longest_s=$((${jf_now%.*} - jf_started))
    if [ "$jf_code$jf_delivered" = 0yes ]; then jf_count_outcome success; else jf_count_outcome failure; fi
}

# --- Taking tickets ---------------------------------------------------------------------

# Renaming is atomic on NFS and Lustre, but NFS may report an error for a rename that worked.
jf_take_ticket() {
    [ -e "$jf_parcel/tickets/$1" ] || return
    jf_claim=$jf_parcel/claims/$1.$jf_owner
    mv "$jf_parcel/tickets/$1" "$jf_claim" 2>/dev/null || [ -f "$jf_claim" ] || return
    echo "claims/$1.$jf_owner" >"$jf_lane"
    # A ticket that was handed back says how many of its jobs are done.
    jf_done=0 jf_position=0
    while read -r jf_word jf_count _; do
        [ "$jf_word" != returned ] || jf_done=$jf_count
    done <"$jf_claim"
    [ -z "$jf_origin" ] || jf_record submitted "$jf_origin"
    # shellcheck disable=SC1090
    . "$jf_parcel/specs/$1"
    if [ -z "$jf_leaving" ]; then
        jf_record finished
    else
        jf_record returned "$jf_done"
        mkdir -p "$jf_parcel/tickets" && mv "$jf_claim" "$jf_parcel/tickets/$1"
    fi
    return 0
}

jf_take_all_tickets() {
    jf_took=yes
    while [ -n "$jf_took" ]; do
        jf_took='' jf_ticket=0
        while [ "$jf_ticket" -lt "$jf_shared_tickets" ]; do
            if [ -n "$jf_leaving" ] || { [ -n "$jf_has_run" ] && jf_must_leave; }; then return; fi
            if jf_take_ticket "$jf_ticket"; then jf_took=yes; fi
            jf_ticket=$((jf_ticket + 1))
        done
    done
}

jf_run_lane() {
    jf_host=$(uname -n)
    jf_owner=$jf_index.$jf_host.$$.$jf_now
    jf_lane=$jf_parcel/lanes/$jf_owner
    jf_has_run='' jf_leaving='' jf_longest_s=0 jf_stage_failed='' jf_apart='' jf_listed=''
    [ "$jf_stage" != failed ] || jf_stage_failed=yes
    # So that a job which signals its whole process group does not hit other lanes, or a script around the runner.
    # shellcheck disable=SC2034
    if [ "$jf_lanes" -gt 1 ] || [ -n "${jf_wrapped:-}" ]; then jf_apart=$(command -v setsid); fi
    true >"$jf_lane" || exit 1
    # When the parcel was submitted, on the clock that this lane's records use.
    jf_read_clock
    jf_origin=
    if [ -s submitted ] && read -r jf_origin <submitted; then jf_origin=$((${jf_now%.*} + jf_origin - $(date +%s))); fi
    # Inputs keep the time of their upload. Once the file system's clock has moved on, a newer one was changed.
    if [ -n "$jf_cache" ] && ! [ "$jf_lane" -nt complete ]; then sleep 1; fi
    jf_watch 9>&- &
    jf_watcher=$!
    jf_tell_guard "$jf_lane.hosts"
    jf_status=0
    if [ "$jf_shared_tickets" -gt 0 ]; then
        jf_take_all_tickets
    elif ! jf_take_ticket "$jf_index"; then
        # A requeued batch job that ended well would suggest that the first runner had recorded an end.
        for jf_other in "$jf_parcel/claims/$jf_index".*; do [ ! -e "$jf_other" ] || jf_status=1; done
    fi
    jf_tell_guard finished
    rm -f "$jf_lane"
    kill "$jf_watcher" 2>/dev/null
    wait "$jf_watcher"
    exit $jf_status
}

# --- Guarding lanes ---------------------------------------------------------------------

# The jobs of lanes have sessions of their own, where a batch system that goes by process groups misses them.
# So each lane has a guard, also apart, which reads its descriptor 9. If that closes early the lane has died,
# and its job is killed, or it would run on beside the next attempt.
jf_start_lane() {
    if command -v setsid >/dev/null; then
        sh "$jf_parcel/runner.sh" "$jf_parcel" lane "$jf_began" 9>&1 >&2 |
            setsid sh "$jf_parcel/runner.sh" "$jf_parcel" guard &
    else
        sh "$jf_parcel/runner.sh" "$jf_parcel" lane "$jf_began" 9>/dev/null &
    fi
}

jf_tell_guard() {
    [ "$jf_stage" != lane ] || (echo "$1" >&9)
}

# An orphan is known by a variable that names its lane. The second look finds one that was just being started.
jf_guard() {
    read -r jf_hosts || return
    ! read -r _ || return
    for _ in 1 2; do
        grep -lszxF "JOBFERRY_HOSTFILE=$jf_hosts" /proc/[0-9]*/environ | while IFS=/ read -r _ _ jf_process _; do
            kill -KILL "-$jf_process" "$jf_process" 2>/dev/null
        done
        sleep 1
    done
}

# --- Main -------------------------------------------------------------------------------

# Sites that purge scratch remove empty folders too.
for jf_folder in claims jobs lanes logs pulses; do [ -d $jf_folder ] || mkdir -p $jf_folder; done
jf_signalled=
trap 'jf_signalled=yes' TERM HUP INT
trap : USR1 USR2
# These are how LSF ends a job at its limits.
[ -z "${LSB_JOBID:-}" ] || trap 'jf_signalled=yes' USR2 XCPU
jf_read_clock
jf_began=${3:-${jf_now%.*}}

if [ -f setup.sh ] && [ -z "$jf_stage" ]; then
    # Sites define `module` only in a login shell, and mostly for bash.
    # shellcheck disable=SC2016
    "$(command -v bash || echo sh)" -l -c 'jf_began=$1 jf_index=$2 && . "$0/setup.sh" && : >"$0/pulses/$jf_index" &&
        exec sh "$0/runner.sh" "$0" prepared "$jf_began"' "$jf_parcel" "$jf_began" "$jf_index" </dev/null
    jf_status=$?
    [ -z "$jf_signalled" ] && [ ! -e "pulses/$jf_index" ] || exit $jf_status
    jf_stage=failed jf_lanes=1
fi

if [ "$jf_stage" = guard ]; then
    jf_guard
elif [ "$jf_lanes" -eq 1 ] || [ "$jf_stage" = lane ]; then
    jf_run_lane
else
    while [ "$jf_lanes" -gt 0 ]; do
        jf_start_lane
        jf_lanes=$((jf_lanes - 1))
    done
    until wait; do :; done
fi
exit 0
