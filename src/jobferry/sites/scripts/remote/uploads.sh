# shellcheck shell=sh
# Taking in parcels, and the cache of inputs.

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
