#!/bin/sh
# Runs one job in its ARC session folder. runner/folder.sh and the job's spec follow this text.
# The report is a series of records, each a word, a space, a value and a NUL.

# The spec calls the functions, and the runner's own set jf_delivered.
# shellcheck disable=SC2317,SC2034

jf_session=$PWD
jf_home=$jf_session/.jobferry.d
jf_lane=$jf_home/lane
jf_host=$(uname -n)

jf_record() {
    printf '%s %s\0' "$1" "$2" >>"$jf_session/.jobferry.report"
}

# A-REX does the transfers.
jf_upload() {
    jf_expect "$1"
}

jf_link() {
    jf_record listed "$2"
}

# NAME TEST: A-REX does not list symbolic links, and deletes what they point to.
# shellcheck disable=SC2016
jf_copy_linked() {
    [ ! -e "$1" ] || find "$1" -path ./.jobferry.d -prune -o -type l -exec test "$2" {} \; \
        -exec sh -c 'cp -RL "$1" "$0" && rm "$1" && mv "$0" "$1"; rm -rf "$0"' "$jf_home/copy" {} \;
}

jf_redirected() {
    [ ! -L "$jf_home/stdout" ] || exec >"$jf_home/stdout"
    [ ! -L "$jf_home/stderr" ] || exec 2>"$jf_home/stderr"
    jf_launch "$@"
}

jf_run_job() {
    # A batch system that requeues the job must not make it run twice in one folder.
    [ ! -e .jobferry.report ] || exit 1
    mkdir "$jf_home" && jf_make_folders && jf_stage_in || exit 1
    [ -z "$jf_tell_changes" ] || jf_mark_start
    jf_list_hosts
    jf_record host "$jf_host" || exit 1
    jf_started=$(date +%s)
    (jf_redirected "$@")
    jf_code=$?
    jf_record seconds $(($(date +%s) - jf_started))
    mkdir -p "$jf_home"
    jf_copy_links
    [ "$jf_code" -ne 0 ] || jf_stage_out
    [ ! -s "$jf_home/notes" ] || jf_record missing "$(cat "$jf_home/notes")"
    [ -z "$jf_tell_changes" ] ||
        find . -type f -cnewer "$jf_home/staged" -exec printf 'changed %s\0' {} + >>.jobferry.report
    rm -rf "$jf_home"
    find . -type f -perm -100 -exec printf 'executable %s\0' {} + >>.jobferry.report
    jf_record exit "$jf_code"
    exit "$jf_code"
}
