# shellcheck shell=sh disable=SC2034,SC2154
# Sending outputs elsewhere: what a spec's jf_stage_out may call, beside the checks in folder.sh.

jf_upload() {
    jf_expect "$1"
    [ ! -e "./$1" ] || jf_curl "$2" --output /dev/null --upload-file "./$1" 2>>"$jf_home/notes" ||
        jf_missing "the output $1 could not be uploaded"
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
