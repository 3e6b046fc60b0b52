# shellcheck shell=sh
# Prints what `qstat -f -t` knows of the caller's jobs, unwrapped and cut down to what jobferry reads.
# Each function fails unless the answer is whole.

set -f

keep_what_is_read() {
    awk '
        /^\t/ { if (keep) printf "%s", substr($0, 2); next }
        { keep = /^(Job Id: |    (Job_Name|job_state|substate|comment|run_count|[Ee]xit_status) = )/ }
        keep { printf "\n%s", $0 }
        END { print "" }'
}

is_torque() {
    case $(qstat --version 2>&1) in *pbs_version*) return 1 ;; esac
}

# shellcheck disable=SC2086
list_jobs() {
    # Torque keeps finished jobs in this listing. Its full listing cannot be asked for one user.
    if is_torque; then
        listing=$(qstat -f -t) || return
    else
        ids=$(qselect -u "$(id -un)") || return
        [ -n "$ids" ] || return 0
        listing=$({ said=$(qstat -f -t $ids 2>&1 >&3) || only_finished_jobs_failed $? "$said"; } 3>&1) || return
    fi
    printf '%s\n' "$listing" | keep_what_is_read
}

# STATUS MESSAGES: a job may end between the two commands. Then qstat lists the rest, and exits with 35 or 153.
only_finished_jobs_failed() {
    complaints=$(printf '%s\n' "$2" | grep -v -e 'Job has finished' -e 'Unknown Job Id')
    case $1$complaints in 35 | 153) return 0 ;; esac
    printf '%s\n' "$2" >&2
    return 1
}

# ID...
list_history() {
    # To Torque, -x means XML.
    is_torque || qstat -x -f -t "$@" | keep_what_is_read
}

# TOKEN [INDEX...]: the ids come from the token, so one that was reused hits nothing.
# shellcheck disable=SC2086
cancel_jobs() {
    token=$1
    shift
    listing=$(list_jobs) || return
    ids=$(printf '%s\n' "$listing" | awk -v token="$token" -v wanted=" $* " '
        /^Job Id: / { id = $3; ours = 0 }
        $1 == "Job_Name" { ours = index($3, ".jf-" token) }
        $1 == "job_state" && ours && $3 !~ /[CFX]/ {
            split(id, parts, /[][]/)
            if (wanted !~ /[0-9]/) sub(/\[[0-9]*\]/, "[]", id)
            else if (!index(wanted, " " parts[2] " ")) next
            if (!seen[id]++) print id
        }')
    [ -z "$ids" ] || qdel $ids
}
