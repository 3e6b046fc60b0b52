# shellcheck shell=sh disable=SC2034,SC2154
# What needs only the job's folder, such as checking its outputs. The ARC launcher has these too.

jf_make_room() {
    case $1 in */*) mkdir -p "./${1%/*}" ;; esac
}

# One line for each task. A batch system may list a host for each CPU, so its list is thinned evenly.
# Packed jobs have one task each, so a lane writes this once, and starts no process for it.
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

jf_missing() {
    printf 'jobferry: %s\n' "$1" >>"$jf_home/notes"
    jf_delivered=
}

jf_expect() {
    [ -e "./$1" ] || jf_missing "the job did not make its output $1"
}

# NAME [ERE, if it is a pattern]: what it stands for, each ended by a NUL. Fails if there is nothing.
# shellcheck disable=SC2086
jf_matches() {
    if [ -e "./$1" ]; then printf '%s\0' "./$1" && return; fi
    case ${2:+$1} in
        '') return 1 ;;
        *'**'*) jf_found=$(find . | grep -E -e "$2") && printf '%s\n' "$jf_found" | tr '\n' '\0' ;;
        # With IFS empty the pattern is expanded, but never split or run.
        *) (IFS='' && set -- ./$1 && [ -e "$1" ] && printf '%s\0' "$@") ;;
    esac
}

jf_expect_match() {
    jf_matches "$@" >/dev/null || jf_missing "the job made no file that matches its output $1"
}

# POSITION NAME [ERE]: before the job, note an output that seems to be there already.
jf_note_if_old() {
    jf_matches "$2" "${3:-}" >/dev/null || return 0
    jf_old="${jf_old:-} $1 "
    jf_describe_files "$2" "${3:-}" >"$jf_home/old-$1"
}

# NAME ERE: a sorted line for each file, with its inode, size and time. A change of mode or owner does not show.
# shellcheck disable=SC2016
jf_describe_files() {
    jf_matches "$@" | LC_ALL=C xargs -0 sh -c 'find -L "$@" -type f -exec ls -dinL {} +' sh 2>/dev/null |
        LC_ALL=C awk '{ $2 = $3 = $4 = $5 = ""; print }' | LC_ALL=C sort
}

# Once the file system's clock has moved on, a file that is newer than the mark was changed by the job.
jf_mark_start() {
    : >"$jf_home/staged"
    for jf_pause in 0.01 1 1; do
        touch "$jf_home/later"
        [ -z "$(find "$jf_home/later" -newer "$jf_home/staged")" ] || break
        sleep $jf_pause 2>/dev/null
    done
    rm -f "$jf_home/later"
}

# POSITION NAME [ERE]: of such an output, the job must have written a file, or put another in its place.
# shellcheck disable=SC2016
jf_expect_change() {
    case ${jf_old:-} in *" $1 "*) ;; *) return 0 ;; esac
    jf_matches "$2" "${3:-}" >/dev/null || return 0
    jf_found=$(jf_matches "$2" "${3:-}" |
        xargs -0 sh -c 'find -L "$@" -type f -newer "$0"' "$jf_home/staged" 2>/dev/null | head -n 1)
    [ -n "$jf_found" ] || jf_found=$(jf_describe_files "$2" "${3:-}" | LC_ALL=C comm -13 "$jf_home/old-$1" - | head -n 1)
    [ -n "$jf_found" ] || jf_missing "its output $2 was there before the job, which did not write it"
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
