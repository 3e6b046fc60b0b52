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
    jf_intact "$1" "$2" && jf_make_room "$2" && cp -pf "$jf_cache/$1" "./$2"
}

jf_link_file() {
    jf_intact "$1" "$2" && jf_make_room "$2" && jf_share "$jf_cache/$1" "$2"
}

# A tree is three folders of links into the cache: the bundles to unpack, the files to copy, and those to link.
jf_copy_tree() {
    jf_tree=$jf_parcel/../$1
    jf_count=$(find -L "$jf_tree" -type f ! -newer "$jf_parcel/complete" -exec printf '%.0s\n' {} + | wc -l)
    [ $((jf_count)) -eq "$3" ] || jf_stale "$2" || return
    mkdir -p "./$2" || return
    [ ! -d "$jf_tree/unpack" ] || (cd "./$2" && jf_unpack_bundles "$jf_tree/unpack"/*) || return
    cp -RLpf "$jf_tree/copy/." "./$2" || return
    [ ! -d "$jf_tree/link" ] || jf_share "$jf_tree/link/." "$2"
}

# The files get the time that marks inputs as unchanged.
jf_unpack_bundles() {
    for jf_bundle; do tar -xmof - <"$jf_bundle" || return; done
    find . -type f -newer "$jf_parcel/complete" -exec touch -r "$jf_parcel/complete" {} +
}

# FILE_OR_FOLDER_OF_LINKS NAME: large inputs are links to read-only files that all jobs share.
# Where that mode does not bind, as for root, a job gets copies. $jf_home/shared has the links in either case.
jf_share() {
    # In HTCondor's sandbox the whole cache is this job's own.
    if [ -n "${jf_wrapped:-}" ]; then
        jf_place_links "$1" "./$2"
        return
    fi
    jf_shadow=$jf_home/shared/$2
    mkdir -p "${jf_shadow%/*}" && jf_place_links "$1" "$jf_shadow" || return
    if jf_writes_anything; then
        jf_shared=copies && cp -RLpf "$1" "./$2"
    else
        jf_shared=links && jf_place_links "$1" "./$2"
    fi
}

# FILE_OR_FOLDER_OF_LINKS TARGET
jf_place_links() {
    if [ -d "$1" ]; then cp -RPf "$1" "$2"; else ln -sf "$1" "$2"; fi
}

# It is tried, since a file system may ignore modes, and NFS may bind even root.
jf_writes_anything() {
    [ -e "$jf_parcel/read-only" ] || (umask 777 && true >"$jf_parcel/read-only") 2>/dev/null
    { true >>"$jf_parcel/read-only"; } 2>/dev/null
}

# A job can make a shared file writable. Whoever changed it, nothing that was computed from it can be trusted.
jf_check_links() {
    jf_changed=$(cd "$jf_home/shared" && find -L . -type f -newer "$jf_parcel/complete" | head -n 1)
    [ -z "$jf_changed" ] || jf_missing "the shared input ${jf_changed#./} was changed while the job ran, so its outputs \
do not count. A job that changes a large input must declare it as an output too, or copy it first"
}

# Those that the job left as they were become links, so that only running jobs take room.
# shellcheck disable=SC2016
jf_drop_copies() {
    find "$jf_home/shared" -type l -exec sh -c 'for link; do
        copy=./${link#"$0"/}
        if cmp -s "$link" "$copy" && [ ! -h "$copy" ]; then mv -f "$link" "$copy"; fi
    done' "$jf_home/shared" {} +
}

jf_use_checkpoint() {
    jf_folder=${jf_parcel%/*}/checkpoints/$jf_job
    mkdir -p "$jf_folder" && jf_link "$jf_folder" "$1"
}

jf_link() {
    ls -dL "$1" >/dev/null && jf_make_room "$2" && ln -s "$1" "./$2"
}

# URL OPTION...: it may hold a secret, so it is kept out of the process list.
jf_curl() {
    jf_address=$(printf '%s\n' "$1" | sed 's/[\\"]/\\&/g' | tr -d '\r\n')
    shift
    printf 'url = "%s"\n' "$jf_address" | curl --config - --fail --silent --show-error --location --globoff \
        --retry 2 --connect-timeout 30 --speed-limit 1 --speed-time 300 --proto =http,https,ftp,ftps "$@"
}

jf_download() {
    jf_make_room "$2" && jf_curl "$1" --output "./$2" && touch -r "$jf_parcel/complete" "./$2"
}
