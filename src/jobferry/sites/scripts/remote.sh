# shellcheck shell=sh
# The client's commands on a cluster. They are sent with each call, so nothing is installed there.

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

# FOLDER NEW...: unpack standard input there. It fails unless each NEW folder has its file `last`.
jf_extract() {
    umask 077
    mkdir -p "$1" && cd "$1" && tar -xmof - || return
    shift
    for jf_new; do [ -f "$jf_new/last" ] || return; done
}

# FOLDER NEW...: each gets a file `complete` that proves it whole, and whose time shows any later change to the rest.
jf_unpack() {
    jf_whole=yes
    (jf_extract "$@") || jf_whole=
    umask 077
    cd "$1" || return
    shift
    for jf_new; do [ -z "$jf_whole" ] || true >"$jf_new/complete" || jf_whole=; done
    [ -z "$jf_whole" ] || return 0
    rm -rf "$@"
    return 1
}

# CACHE: the entries that are as they were uploaded, and the sizes of those whose upload broke off.
jf_cache_list() {
    cd "$1" 2>/dev/null || return 0
    for jf_stamp in */complete; do [ ! -f "$jf_stamp" ] || jf_entries "${jf_stamp%/*}"; done 2>/dev/null
    [ ! -d partial ] || find partial -type f -exec wc -c {} + 2>/dev/null
    return 0
}

jf_entries() {
    find "$1" -type f ! -cnewer "$1/complete"
}

# NAME: the same, for a client that does not know the work folder yet. It defines jf_workdir.
jf_own_cache() {
    jf_cache_list "$(jf_workdir | sed -n 1p)/$1"
}

# CACHE BATCH: store standard input, and list the new entries. A recipe names the blocks that make up each bundle.
jf_cache_store() {
    jf_extract "$1/partial" "$2" && cd "$2" || return
    if [ -d patches ]; then
        while read -r jf_key jf_source jf_start jf_blocks; do
            dd if="$jf_source" bs=512 skip="$jf_start" count="$jf_blocks" >>"$jf_key" 2>/dev/null
        done <patches/recipe
        cut -d ' ' -f 1 patches/recipe | uniq | jf_drop_wrong && rm -r patches || return
    fi
    jf_admit "$2"
}

# BATCH: make entries of the files in the current folder.
jf_admit() {
    true >complete && cd ../.. && mv "partial/$1" "$1" && jf_entries "$1"
}

# CACHE BATCH NEW [KEY MODE]: finish a batch whose upload broke off, with standard input as the rest of KEY.
# It is renamed, since the command that began it may not be dead.
jf_cache_take_over() {
    umask 077
    cd "$1/partial" && mv "$2" "$3" && cd "$3" && rm -rf patches last complete || return
    [ -z "${4:-}" ] || { chmod u+w "$4" && cat >>"$4" && chmod "$5" "$4"; } || return
    find . -type f | cut -c 3- | jf_drop_wrong && jf_admit "$3"
}

# Of the entries named on standard input, remove those whose content does not have the digest in their name.
jf_drop_wrong() {
    jf_names=$(cat)
    [ -n "$jf_names" ] || return 0
    # shellcheck disable=SC2046
    { printf '%s\n' "$jf_names" | xargs $(command -v sha256sum || echo shasum -a 256); printf '%s\n' "$jf_names"; } |
        awk 'NF == 2 { right[$2] = substr($2, 1, 64) == $1 } NF == 1 && !right[$1]' | xargs rm -f
}

# PARCEL COMMAND...: submit it, and keep the answer for a client that never hears it.
jf_submit() {
    cd "$1" && [ -f complete ] || return
    shift
    date +%s >submitted
    "$@" >receipt
    jf_status=$?
    cat receipt
    return $jf_status
}

# PARCEL TICKET...: where all its tickets are, and the records on those that are named.
# Tickets move while this looks, so a file may be gone; the next look will find it.
jf_look() {
    if [ ! -e "$1" ]; then return 0; fi
    cd "$1" || return
    shift
    jf_files=$(for jf_folder in tickets claims revoked; do
        [ ! -e $jf_folder ] || ls -f $jf_folder >/dev/null || exit
        find $jf_folder -type f 2>/dev/null
        true
    done) || return
    printf '%s\n' "$@" "$jf_files" | awk '
        /^[0-9]+$/ { wanted[$0] = 1; next }
        { print; ticket = $0; sub(/^[a-z]*\//, "", ticket); sub(/\..*/, "", ticket) }
        ticket in wanted {
            while ((status = (getline line < $0)) > 0) print $0 ":" line
            if (status < 0) print $0 ":unreadable ."
            close($0)
        }' || return
    [ ! -f receipt ] || awk '{ print "receipt:" $0 }' receipt
}

# PARCEL TICKET...: as jf_look. For a parcel that HTCondor transfers, first its events, one a line, and an empty line.
# They are read first, so a job that they call ended has all its files here.
jf_look_with_events() {
    if [ -f "$1/members" ] || [ -f "$1/events" ] || [ -f "$1/sandbox.sh" ]; then
        (
            cd "$1" || exit
            shift
            echo sandboxed
            [ ! -e submitted ] || echo submitted
            find cancel -type f 2>/dev/null | sed 's|.*/|told |'
            printf '%s\n' "$@" | awk '
                { wanted[$0] = 1 }
                END {
                    for (ticket = 0; (getline <"members") > 0; ticket++) if (ticket in wanted) print "job", ticket, $1
                    while ((getline <"events") > 0) {
                        if (/^[0-9][0-9][0-9] \(/) { split($2, id, "."); event = $0; lines = 0 }
                        else if ($0 != "...") { if (lines++ < 2) event = event "\t" $0 }
                        else if ((id[2] + 0) in wanted && event !~ /^006/) print "event", id[2] + 0, event
                    }
                    print ""
                }'
        ) || return
    fi
    jf_look "$@"
}

# PARCEL [NAME PATH]... -- COMMAND...: lay out catalogue entries for HTCondor, which follows no link to a folder.
# Why one cannot be had is left for the runner to tell, since it may have another replica to try.
jf_with_entries() {
    jf_entries=$1/entries
    shift
    while [ "$1" != -- ]; do
        mkdir -p "$jf_entries/$1" || return
        cp -RLs "$2" "$jf_entries/$1/data" 2>"$jf_entries/$1/trouble" || rm -rf "$jf_entries/$1/data"
        shift 2
    done
    shift
    "$@"
}

# PARCEL TICKET...: take those that nobody has claimed.
# Each is renamed by itself: on NFS, a runner could still reach into a folder that was renamed.
jf_revoke() {
    cd "$1/tickets" 2>/dev/null || return 0
    shift
    [ -d ../revoked ] || mkdir -p ../revoked
    printf '%s\n' "$@" | xargs sh -c 'mv "$@" ../revoked/' sh 2>/dev/null
    return 0
}

# PARCEL NAME...: leave markers for the runner.
jf_mark() {
    cd "$1" 2>/dev/null || return 0
    shift
    # Sites that purge scratch remove empty folders too.
    [ -d cancel ] || mkdir -p cancel
    printf '%s\n' "$@" | xargs touch
}

# FOLDER STAMP: "fresh" if a file there is newer than the stamp, "old" if there are only others.
jf_checkpoint() {
    if [ -n "$(find "$1" -type f -newer "$2" 2>/dev/null | head -n 1)" ]; then
        echo fresh
    elif [ -n "$(find "$1" -type f 2>/dev/null | head -n 1)" ]; then
        echo old
    fi
}

# FILE...: the end of each, and then a NUL.
jf_tails() {
    for jf_file; do
        [ ! -f "$jf_file" ] || tail -c 4000 "$jf_file" | LC_ALL=C tr -d '\000'
        printf '\0'
    done
}

# FILE FIRST_BYTE MOST_BYTES
jf_read() {
    [ ! -f "$1" ] || tail -c "+$2" "$1" | head -c "$3"
}

# FOLDER STAMP ROOT...: names, each ended by a NUL, with a letter for its kind in front:
#   f a file or an empty folder, e an empty file, l a link to a folder, n also newer than STAMP, if one is given.
# shellcheck disable=SC2016
jf_list() {
    cd "$1" 2>/dev/null || return 0
    jf_stamp=$2
    shift 2
    jf_find "-type f -size 0 ! -perm -100 $(jf_as e) -o -type f $(jf_as f) -o -type d -empty $(jf_as f) \
        -o -type l \\( -exec test -f {} \\; $(jf_as f) -o -exec test -d {} \\; $(jf_as l) \\)" "$@" || return
    if [ -f "$jf_stamp" ]; then
        jf_find '-type f -newer "$0"'" $(jf_as n)" "$@"
    elif [ -n "$jf_stamp" ]; then
        jf_find "-type f $(jf_as n)" "$@"
    fi
}

jf_as() {
    printf '%s' "-exec printf '$1%s\\0' {} +"
}

jf_find() {
    jf_tests=$1
    shift
    # The first name is there so that xargs always has one.
    { printf '%s\0' /dev/null && for jf_root; do [ ! -e "$jf_root" ] || printf '%s\0' "$jf_root"; done; } |
        xargs -0 sh -c "find \"\$@\" $jf_tests" "$jf_stamp"
}

# FOLDER ROOT...: files and empty folders, with links followed. find reports a loop, and does not enter it.
jf_list_through_links() {
    cd "$1" || return
    shift
    find -L "$@" \( -type f -o -type d -empty \) -exec printf 'f%s\0' {} + 2>/dev/null
    return 0
}

# FOLDER NAMES: files and empty folders, as one word in which \0000 ends each. sh reads that far faster than many words.
jf_pack() {
    cd "$1" || return
    case $(tar --version 2>&1) in bsdtar*) jf_format=gnutar ;; *) jf_format=gnu ;; esac
    printf '%b' "$2" | COPYFILE_DISABLE=1 TAR_OPTIONS='' tar -chf - --format=$jf_format --null -T -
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
