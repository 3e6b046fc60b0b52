#!/bin/sh
# Runs inside a batch job: claims a ticket, then runs the jobs in that ticket's spec.
#   runner.sh PARCEL_FOLDER
# What happens is appended to the claim, one record a line. A record ends in " ." so that
# a line that is only half written is never believed. Every name here starts with jf_,
# since assigning to a variable that the user exported would change it for the job.

# These come from parcel.sh and the spec.
# shellcheck disable=SC2154
# The spec calls the functions.
# shellcheck disable=SC2317

jf_parcel=$1
jf_stage=${2:-}
cd "$jf_parcel" || exit 1
# shellcheck disable=SC1091
. ./parcel.sh
jf_host=$(uname -n)

jf_record() {
    printf '%s .\n' "$*" >>"$jf_claim"
}

jf_read_clock() {
    # Reading a file spares a process for each job.
    if [ -r /proc/uptime ]; then read -r jf_now _ </proc/uptime; else jf_now=$(date +%s); fi
}

# Renaming is atomic on NFS and Lustre, but NFS may report an error for a rename that worked.
jf_claim_ticket() {
    jf_read_clock
    jf_claim=$jf_parcel/claims/$1.$jf_host.$$.$jf_now
    mv "$jf_parcel/tickets/$1" "$jf_claim" 2>/dev/null || [ -f "$jf_claim" ]
}

# --- Stopping a job -----------------------------------------------------------------

jf_job_processes() {
    ps -A -o pid= -o ppid= | awk -v runner=$$ -v watchdog="$jf_watchdog" '
        { parent[$1] = $2 }
        END {
            for (pid in parent) {
                for (up = pid; up in parent && up != runner && up != watchdog && up + 0 > 1; up = parent[up]) continue
                if (up == runner && pid != runner) print pid
            }
        }'
}

# shellcheck disable=SC2086
jf_stop_job() {
    jf_processes=$(jf_job_processes)
    # If another job has started since, these processes are not the ones to stop.
    [ "$(tail -n 1 "$jf_claim")" = "$jf_last" ] || return 0
    trap '' TERM
    jf_record stop "$1" "$2"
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
    exit
}

jf_watch() {
    trap 'kill $! 2>/dev/null; exit' TERM
    jf_watchdog=$(exec sh -c 'echo $PPID')
    while kill -0 $$ 2>/dev/null; do
        sleep "$jf_tick_s" &
        wait $!
        jf_last=$(tail -n 1 "$jf_claim")
        # shellcheck disable=SC2086
        set -- $jf_last
        [ "${1:-}" != finished ] || exit
        jf_read_clock
        # A changing pulse shows a runner that lives on, though the batch system has forgotten it.
        echo "$jf_now" >"$jf_parcel/pulses/$jf_index"
        [ "${1:-} ${6:-}" = "start ." ] || continue
        if [ -e "$jf_parcel/cancel/$2" ]; then
            jf_stop_job "$2" cancelled
        elif [ "$5" -gt 0 ] && awk "BEGIN { exit !($jf_now - $4 >= $5) }"; then
            jf_stop_job "$2" timeout
        fi
    done
}

# --- What a spec's jf_stage_in and jf_stage_out may call ------------------------------

jf_make_room() {
    case $1 in */*) mkdir -p "./${1%/*}" ;; esac
}

jf_copy_file() {
    jf_make_room "$2" && cp -pf "$jf_inputs/$1" "./$2"
}

jf_copy_folder() {
    if [ $(($(find "$jf_inputs/$1/." -type f -exec printf '%.0s\n' {} + | wc -l))) -ne "$3" ]; then
        printf 'jobferry: files of the input %s were deleted from the work folder\n' "$2" >&2
        return 1
    fi
    mkdir -p "./$2" && cp -Rpf "$jf_inputs/$1/." "./$2"
}

jf_link() {
    ls -dL "$1" >/dev/null && jf_make_room "$2" && ln -s "$1" "./$2"
}

jf_curl() {
    curl --fail --silent --show-error --location --globoff --retry 2 --connect-timeout 30 \
        --speed-limit 1 --speed-time 300 --proto =http,https,ftp,ftps "$@"
}

jf_download() {
    jf_make_room "$2" && jf_curl --output "./$2" --url "$1" && touch -r "$jf_parcel/complete" "./$2"
}

jf_missing() {
    printf 'jobferry: %s\n' "$1" >>"$jf_home/notes"
    jf_delivered=
}

jf_expect() {
    [ -e "./$1" ] || jf_missing "the job did not make its output $1"
}

jf_expect_match() {
    [ ! -e "./$1" ] || return 0
    case $1 in
        *'**'*) [ -n "$(find . -path "./$2" | head -n 1)" ] ;;
        # With IFS empty the pattern is expanded, but never split or run.
        *) (IFS='' && for jf_match in ./$1; do [ -e "$jf_match" ]; exit; done) ;;
    esac || jf_missing "the job made no file that matches its output $1"
}

jf_upload() {
    jf_expect "$1"
    [ ! -e "./$1" ] || jf_curl --output /dev/null --upload-file "./$1" --url "$2" 2>>"$jf_home/notes" ||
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

# --- Running a job --------------------------------------------------------------------

jf_prepare() {
    if [ "$jf_stage" = failed ]; then
        echo "jobferry: the cluster's set-up failed:" >&2
        tail -n 5 "$jf_parcel/logs/$jf_index" >&2
        return 1
    fi
    cd "${jf_place:-$jf_home/work}" && jf_stage_in
}

jf_run_job() {
    jf_home=$jf_parcel/jobs/$jf_job
    [ -z "$jf_signalled" ] || return 0
    if [ -e "$jf_parcel/cancel/$jf_job" ]; then
        jf_record skip "$jf_job"
        return
    fi
    if ! mkdir -p "$jf_home/work" || ! jf_prepare 2>"$jf_home/notes"; then
        [ -n "$jf_signalled" ] || jf_record unable "$jf_job"
        return
    fi
    [ -z "$jf_signalled" ] || return 0
    [ -z "$jf_tell_changes" ] || : >"$jf_home/staged"
    jf_read_clock
    # A job whose start cannot be recorded must not start: it would be taken for one that never did.
    jf_record start "$jf_job" "$jf_host" "$jf_now" "$jf_limit_s" || exit 1
    (jf_launch) </dev/null >"$jf_home/stdout" 2>"$jf_home/stderr"
    jf_code=$?
    jf_read_clock
    jf_delivered=yes
    [ "$jf_code" -ne 0 ] || jf_stage_out
    # An input that the job replaced with an older file must look changed too.
    [ -z "$jf_tell_changes" ] ||
        find . -type f -cnewer "$jf_home/staged" ! -newer "$jf_parcel/complete" -exec touch {} +
    [ -z "$jf_signalled" ] || jf_record signal "$jf_job"
    [ -n "$jf_delivered" ] || jf_record missing "$jf_job"
    jf_record end "$jf_job" "$jf_code" "$jf_now"
}

# --- Main -------------------------------------------------------------------------------

jf_signalled=
trap 'jf_signalled=yes' TERM HUP INT
trap : USR1 USR2

if [ -f setup.sh ] && [ -z "$jf_stage" ]; then
    # Sites define `module` only in a login shell, and mostly for bash.
    # shellcheck disable=SC2016
    "$(command -v bash || echo sh)" -l -c '. "$0/setup.sh" && exec sh "$0/runner.sh" "$0" prepared' "$jf_parcel" </dev/null
    jf_status=$?
    [ -z "$jf_signalled" ] && [ -e "tickets/$jf_index" ] || exit $jf_status
    jf_stage=failed
fi

jf_claim_ticket "$jf_index" || exit 0
# Inputs keep the time of their upload. Once the file system's clock has moved on, a newer one was changed.
# shellcheck disable=SC3013
if : >"$jf_claim" && ! [ "$jf_claim" -nt complete ] && [ -n "$jf_inputs" ]; then sleep 1; fi
jf_watch &
jf_watcher=$!
# shellcheck disable=SC1090
. "$jf_parcel/specs/$jf_index"
jf_record finished || exit 1
kill "$jf_watcher" 2>/dev/null
wait "$jf_watcher"
exit 0
