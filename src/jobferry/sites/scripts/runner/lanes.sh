# shellcheck shell=sh disable=SC2034,SC2154,SC3013
# A lane takes tickets, and runs their jobs one after another.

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
