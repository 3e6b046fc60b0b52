# shellcheck shell=sh disable=SC2034,SC2154
# Stopping a job that is cancelled or out of time. Each lane has a watchdog for that.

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
