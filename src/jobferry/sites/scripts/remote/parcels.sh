# shellcheck shell=sh
# Submitting parcels, looking at their tickets, and revoking or cancelling them.

# PARCEL COMMAND...: submit it, and keep the answer for a client that never hears it.
jf_submit() {
    cd "$1" && [ -f complete ] || return
    shift
    date +%s >submitted
    "$@" >receipt
    jf_status=$?
    while IFS='' read -r jf_line || [ -n "$jf_line" ]; do printf '%s\n' "$jf_line"; done <receipt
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
