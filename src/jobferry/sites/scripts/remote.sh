# shellcheck shell=sh
# The client's commands on a cluster. They are sent with each call, so nothing is installed there.

# include remote/uploads.sh
# include remote/parcels.sh
# include remote/results.sh

# Where the work folder is, how many kilobytes are free there, and whether curl is at hand.
jf_place() {
    if ! find / -prune -cnewer / >/dev/null 2>&1; then
        echo "its find lacks -cnewer; BusyBox needs findutils, coreutils and tar beside it" >&2
        return 1
    fi
    case $1 in /*) jf_folder=$1 ;; *) jf_folder=$HOME/$1 ;; esac
    printf '%s\n' "$jf_folder"
    until [ -d "$jf_folder" ]; do jf_folder=$(dirname "$jf_folder"); done
    df -Pk "$jf_folder" 2>/dev/null | awk 'NR == 2 { for (i = 5; i <= NF; i++) if ($i ~ /%$/) free = $(i - 1) } END { print free }'
    if command -v curl >/dev/null; then echo curl; fi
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
