# shellcheck shell=sh disable=SC2034,SC2154,SC3013
# Putting inputs in a job's folder: what a spec's jf_stage_in may call.

# Tells the client to send an input again.
jf_stale() {
    printf 'jobferry: the input %s was changed or deleted in the cache\n' "$1" >&2
    jf_trouble=stale
    return 1
}

jf_intact() {
    if [ ! -f "$jf_cache/$1" ] || [ "$jf_cache/$1" -nt "$jf_parcel/complete" ]; then jf_stale "$2"; fi
}

jf_copy_file() {
    jf_intact "$1" "$2" && jf_make_room "$2" && { [ ! -h "./$2" ] || rm "./$2"; } && cp -pf "$jf_cache/$1" "./$2"
}

jf_link_file() {
    jf_intact "$1" "$2" && jf_make_room "$2" && ln -sf "$jf_cache/$1" "./$2" && jf_mark_unchanged "./$2" &&
        jf_note_shared "$1" "$2"
}

# What is no newer than the parcel is not taken for a result. Where links have no times, an input comes back too.
jf_mark_unchanged() {
    touch -h -r "$jf_parcel/complete" "$1" || true
}

# A tree is three folders of links into the cache: the bundles to unpack, the files to copy, and those to link.
jf_copy_tree() {
    jf_tree=$jf_parcel/../$1
    jf_count=$(find -L "$jf_tree" -type f ! -newer "$jf_parcel/complete" -exec printf '%.0s\n' {} + | wc -l)
    [ $((jf_count)) -eq "$3" ] || jf_stale "$2" || return
    mkdir -p "./$2" || return
    [ ! -d "$jf_tree/unpack" ] || (cd "./$2" && jf_unpack_bundles "$jf_tree/unpack"/*) || return
    cp -RLpf "$jf_tree/copy/." "./$2" || return
    [ ! -d "$jf_tree/link" ] || { cp -RPpf "$jf_tree/link/." "./$2" && jf_note_shared "$1" "$2"; }
}

jf_unpack_bundles() {
    for jf_bundle; do tar -xmof - <"$jf_bundle" || return; done
    find . -type f -newer "$jf_parcel/complete" -exec touch -r "$jf_parcel/complete" {} +
}

# ENTRY_OR_TREE NAME: large inputs are links to read-only files that all jobs share, except in HTCondor's sandbox.
jf_note_shared() {
    [ -n "${jf_wrapped:-}" ] || { jf_shared=yes && printf '%s %s\n' "$1" "$2" >>"$jf_home/shared"; }
}

# Root can write to a shared file, and others can make it writable. Nothing that was computed from it can then be trusted.
jf_check_shared() {
    while read -r jf_source jf_name; do
        case $jf_source in
            trees-*) [ -z "$(find -L "$jf_parcel/../$jf_source/link" -type f -newer "$jf_parcel/complete")" ] ;;
            *) ! [ "$jf_cache/$jf_source" -nt "$jf_parcel/complete" ] ;;
        esac || jf_missing "the shared input $jf_name was changed while the job ran, so its outputs do not count. \
A job that changes a large input must declare it as an output too"
    done <"$jf_home/shared"
}

# NAME [ERE]: of an output that came with a folder of inputs, the job gets its own copy of each shared file.
# shellcheck disable=SC2016
jf_unshare() {
    [ -n "$jf_shared${jf_wrapped:-}" ] && jf_matches "$@" >/dev/null || return 0
    jf_copier='for link; do cp -p "$link" "$0" && chmod u+w "$0" && mv -f "$0" "$link" || exit; done'
    jf_matches "$@" | xargs -0 sh -c 'copier=$1 && shift &&
        find "$@" -type l \( -lname "*/cache-*/*" -o -lname "*/trees-*/*" \) -exec sh -c "$copier" "$0" {} +
    ' "$jf_home/copy" "$jf_copier"
}

jf_use_checkpoint() {
    jf_folder=${jf_parcel%/*}/checkpoints/$jf_job
    mkdir -p "$jf_folder" && jf_link "$jf_folder" "$1"
}

jf_link() {
    ls -dL "$1" >/dev/null && jf_make_room "$2" && ln -s "$1" "./$2" && jf_mark_unchanged "./$2"
}

# URL OPTION...: it may hold a secret, so it is kept out of the process list.
jf_curl() {
    jf_address=$(printf '%s\n' "$1" | sed 's/[\\"]/\\&/g' | tr -d '\r\n')
    shift
    printf 'url = "%s"\n' "$jf_address" | curl --config - --fail --silent --show-error --location --globoff \
        --retry 2 --connect-timeout 30 --speed-limit 1 --speed-time 300 --proto =http,https,ftp,ftps "$@"
}

jf_download() {
    jf_make_room "$2" && jf_curl "$1" --output "./$2" && jf_mark_unchanged "./$2"
}
