#!/bin/sh
# Runs one job in HTCondor's sandbox, which holds a copy of the part of the work folder that the job needs.
#   sh SUBMISSION/PARCEL/sandbox.sh TICKET JOB
# It exits with 0 only if all that HTCondor is to take back is in order.

# The files in outputs/ call the functions.
# shellcheck disable=SC2317

jf_top=$PWD jf_parcel=$PWD/${0%/*}
jf_home=$jf_parcel/jobs/$2
jf_aside=$jf_parcel/aside
export JOBFERRY_MEMBER="$1" HOME="${HOME:-$PWD}" PATH="${PATH:-/usr/local/bin:/usr/bin:/bin}"
# HTCondor set these, but the spec sets them for each task.
unset OMP_NUM_THREADS MKL_NUM_THREADS OPENBLAS_NUM_THREADS

jf_prepare() {
    mkdir -p kept "$jf_home" "$jf_aside" && cd "$jf_parcel" && mkdir claims logs lanes pulses || return
    # The runner links large files, and would copy these, which came as the files themselves.
    for jf_large in "${jf_parcel%/*}"/trees-*/*/link; do
        [ ! -d "$jf_large" ] || {
            jf_real=${jf_large%/link}.large && mv "$jf_large" "$jf_real" && cp -Rs "$jf_real" "$jf_large"
        } || return
    done
    cat >>parcel.sh <<'END' && : >given && : >complete
[ -z "$jf_cache" ] || jf_cache=${jf_parcel%/*/*}/${jf_cache##*/}
jf_wrapped=yes
jf_give() {
    "$3" "$1" "$2" "${4:-}" && find "./$2" ! -type d -exec printf '%s\0' {} + >>"$jf_parcel/given"
}
jf_link_entry() {
    cat "$jf_parcel/entries/$1/trouble" >&2 && jf_link "$jf_parcel/entries/$1/data" "$2"
}
END
}

# FILE: copy it to standard output as it grows, until the runner has ended.
jf_pass_on() {
    trap '' TERM
    jf_open='' jf_naps=0 jf_last=''
    until [ -n "$jf_last" ]; do
        [ ! -e ended ] || jf_last=yes
        # A batch script's own output file takes the place of the first, as a link.
        if [ -h "$1" ]; then jf_kind='link'; else jf_kind='file'; fi
        if [ "$jf_open" != $jf_kind ] && [ -f "$1" ]; then exec <"$1" && jf_open=$jf_kind; fi
        [ -z "$jf_open" ] || cat || return
        jf_naps=$((jf_naps + 1))
        [ -n "$jf_last" ] || { [ $jf_naps -le 30 ] && sleep 0.1 2>/dev/null; } || sleep 1
    done
}

# SOURCE TARGET: a copy with no symbolic link in it, which takes no room where that is possible.
jf_solid_copy() {
    cp -RLl "$1" "$2" 2>/dev/null || { rm -rf "$2" && cp -RLp "$1" "$2"; }
}

# ./NAME: a declared output goes back even if it is an unchanged input, or lies behind a link.
jf_secure() {
    [ -e "$1" ] || return 0
    rm -rf "${jf_aside:?}/$1" && mkdir -p "$jf_aside/${1%/*}" || exit
    jf_solid_copy "$1" "$jf_aside/$1" # A link that leads nowhere is no reason to lose the rest.
    return 0
}

# PATTERN FIND_PATTERN
jf_secure_matches() {
    jf_secure "./$1"
    case $1 in
        *'**'*) find . -path "./$2" -prune -print | while IFS='' read -r jf_name; do jf_secure "$jf_name"; done ;;
        # With IFS empty the pattern is expanded, but never split or run.
        *) (IFS='' && for jf_name in ./$1; do jf_secure "${jf_name%/}"; done) ;;
    esac || exit
}

# Leaves only plain files and folders, since HTCondor holds a job for anything else, and no input that is unchanged.
# shellcheck disable=SC2016
jf_gather() {
    rm -f "$jf_home/stdout" "$jf_home/stderr" "$jf_home/staged"
    [ -d "$jf_home/work" ] || return 0
    chmod -R u+rwX "$jf_home"
    cd "$jf_home/work" || return
    # shellcheck disable=SC1090
    . "$jf_parcel/outputs/$JOBFERRY_MEMBER"
    if [ -d ../listed ]; then jf_solid_copy ../listed "$jf_parcel/listed"; fi
    find . -type l -exec sh -c 'for link; do
        [ ! -f "$link" ] || { { ln -L "$link" "$0" 2>/dev/null || cp -Lp "$link" "$0"; } && rm "$link" && mv "$0" "$link"; } ||
            exit
    done' "$jf_parcel/copy" {} + || return
    rm -rf ../listed && find . "$jf_aside" ! -type f ! -type d -exec rm -f {} + || return
    xargs -0 sh -c '[ $# -eq 0 ] || find "$@" -prune -type f ! -newer "$0" -exec rm -f {} +
        for name; do printf "%s\0" "${name%/*}"; done | xargs -0 rmdir -p' \
        "$jf_parcel/complete" <"$jf_parcel/given" 2>/dev/null
    [ ! -d "$jf_parcel/listed" ] || mv "$jf_parcel/listed" .. || return
    cp -Rlf "$jf_aside/." . 2>/dev/null || cp -Rpn "$jf_aside/." . || return
    chmod -R u+rX "$jf_home" "$jf_top/kept"
}

jf_prepare || exit
jf_pass_on "$jf_home/stdout" &
jf_stdout=$!
jf_pass_on "$jf_home/stderr" >&2 &
jf_stderr=$!
# HTCondor signals only this script, which leads the job's process group.
jf_stopped=
trap 'trap "" TERM; jf_stopped=yes; kill -TERM "-$$"' TERM
/bin/sh runner.sh "$jf_parcel" >>"logs/$1" 2>&1 &
jf_runner=$!
wait $jf_runner
jf_status=$?
[ -z "$jf_stopped" ] || wait $jf_runner
: >ended || exit
wait $jf_stdout && wait $jf_stderr && [ -z "$jf_stopped" ] && jf_gather && exit $jf_status
exit 1
