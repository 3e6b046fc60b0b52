#!/bin/sh
# Runs inside a batch job: claims tickets, and runs the jobs in each ticket's spec.
#   runner.sh PARCEL_FOLDER
# What happens is appended to the ticket, one record a line. A record ends in " ." so that
# a line that is only half written is never believed. Every name here starts with jf_,
# since assigning to a variable that the user exported would change it for the job.

# The parts share their variables with each other, parcel.sh and the spec. Every sh in use has test's -nt.
# shellcheck disable=SC2034,SC2154

jf_parcel=$1
jf_stage=${2:-}
cd "$jf_parcel" || exit 1
# shellcheck disable=SC1091
. ./parcel.sh

# Each of these lines is replaced by that file's text when the runner is sent.
# include runner/folder.sh
# include runner/inputs.sh
# include runner/outputs.sh
# include runner/jobs.sh
# include runner/watchdog.sh
# include runner/lanes.sh

# Sites that purge scratch remove empty folders too.
for jf_folder in claims jobs lanes logs pulses; do [ -d $jf_folder ] || mkdir -p $jf_folder; done
jf_signalled=
trap 'jf_signalled=yes' TERM HUP INT
trap : USR1 USR2
for jf_signal in ${jf_stop_signals:-}; do trap 'jf_signalled=yes' "$jf_signal"; done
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
