# shellcheck shell=sh
# The client's commands on a cluster. They are sent with each call, so nothing is installed there.

# Where the work folder is, how many kilobytes are free there, and whether curl is at hand.
jf_place() {
    case $1 in /*) jf_folder=$1 ;; *) jf_folder=$HOME/$1 ;; esac
    printf '%s\n' "$jf_folder"
    until [ -d "$jf_folder" ]; do jf_folder=$(dirname "$jf_folder"); done
    df -Pk "$jf_folder" 2>/dev/null | awk 'NR == 2 { for (i = 5; i <= NF; i++) if ($i ~ /%$/) free = $(i - 1) } END { print free }'
    if command -v curl >/dev/null; then echo curl; fi
}

# FOLDER NEW...: unpack standard input. Each NEW folder ends with a file that proves it whole.
jf_unpack() {
    umask 077
    mkdir -p "$1" && cd "$1" || return
    shift
    jf_whole=yes
    tar -xmof - || jf_whole=
    for jf_new; do [ -f "$jf_new/complete" ] || jf_whole=; done
    [ -z "$jf_whole" ] || return 0
    rm -rf "$@"
    return 1
}

# PARCEL COMMAND...: submit it, and keep the answer for a client that never hears it.
jf_submit() {
    cd "$1" && [ -f complete ] || return
    shift
    "$@" >receipt
    jf_status=$?
    cat receipt
    return $jf_status
}

# PARCEL: its tickets and records. A ticket only moves rightwards through these folders, so none is missed.
jf_look() {
    if [ ! -e "$1/tickets" ]; then return 0; fi
    cd "$1" || return
    for jf_folder in tickets claims revoked; do
        [ ! -e $jf_folder ] || find $jf_folder -type f || return
    done
    [ ! -e claims ] || find claims -type f -exec awk '{ print FILENAME ":" $0 }' {} + || return
    [ ! -f receipt ] || awk '{ print "receipt:" $0 }' receipt
}

# PARCEL TICKET...: take those that nobody has claimed, and print all that are revoked.
# Each is renamed by itself: on NFS, a runner could still reach into a folder that was renamed.
jf_revoke() {
    cd "$1/tickets" 2>/dev/null || return 0
    shift
    printf '%s\n' "$@" | xargs sh -c 'mv "$@" ../revoked/' sh 2>/dev/null
    ls ../revoked
}

# PARCEL JOB...
jf_mark_cancelled() {
    cd "$1/cancel" 2>/dev/null || return 0
    shift
    printf '%s\n' "$@" | xargs touch
}

# FILE...: the end of each, and then a NUL.
jf_tails() {
    for jf_file; do
        [ ! -f "$jf_file" ] || tail -c 4000 "$jf_file" | tr -d '\000'
        printf '\0'
    done
}

# FILE FIRST_BYTE MOST_BYTES
jf_read() {
    [ ! -f "$1" ] || tail -c "+$2" "$1" | head -c "$3"
}

# FOLDER STAMP ROOT...: three lists of names, each ended by an empty name: files and empty
# folders, links to folders, and files newer than STAMP.
# shellcheck disable=SC2016
jf_list() {
    cd "$1" 2>/dev/null || return 0
    jf_stamp=$2
    shift 2
    jf_find '\( -type f -o -type d -empty -o -type l -exec test -f {} \; \)' "$@" &&
        jf_find '-type l -exec test -d {} \;' "$@" &&
        if [ -f "$jf_stamp" ]; then jf_find '-type f -newer "$0"' "$@"; else jf_find '-type f' "$@"; fi
}

jf_find() {
    jf_tests=$1
    shift
    # The first name is there so that xargs always has one.
    { printf '%s\0' /dev/null && for jf_root; do [ ! -e "$jf_root" ] || printf '%s\0' "$jf_root"; done; } |
        xargs -0 sh -c "find \"\$@\" $jf_tests -print0" "$jf_stamp" && printf '\0'
}

# NAME...: each is a path from the root.
jf_pack() {
    cd / || return
    printf '%s\0' "$@" | COPYFILE_DISABLE=1 tar -chf - --null -T -
}

# FOLDER...: jobs leave folders that cannot be written to, such as Go's cache.
jf_remove() {
    printf '%s\0' "$@" | xargs -0 rm -rf 2>/dev/null && return
    for jf_folder; do [ ! -d "$jf_folder" ] || find "$jf_folder" -type d -exec chmod u+rwx {} \; ; done
    printf '%s\0' "$@" | xargs -0 rm -rf
}

# PATH [measure]: "folder" or "file", its size in kilobytes if asked for, and its absolute name.
jf_describe() {
    case $1 in /*) jf_path=$1 ;; *) jf_path=$HOME/$1 ;; esac
    ls -dL "$jf_path" >/dev/null || return
    if [ -d "$jf_path" ]; then echo folder; else echo file; fi
    if [ "${2:-}" = measure ]; then du -skL "$jf_path" | awk '{ print $1; exit }'; else echo; fi
    printf '%s' "$jf_path"
}
