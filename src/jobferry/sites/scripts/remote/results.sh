# shellcheck shell=sh
# Listing and sending what jobs have written.

# FILE...: the end of each, and then a NUL.
jf_tails() {
    for jf_file; do
        [ ! -f "$jf_file" ] || tail -c 4000 "$jf_file" | LC_ALL=C tr -d '\000'
        printf '\0'
    done
}

# FILE MOST_BYTES
jf_read_end() {
    [ ! -f "$1" ] || [ ! -s "$1" ] || tail -c "$2" "$1"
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
        -o -type l \\( -exec test -f {} \\; $(jf_as f) -o -exec test -d {} \\; $(jf_as l) \\)" "$@"
    jf_status=$?
    if [ -f "$jf_stamp" ]; then
        jf_find '! -type d -newer "$0"'" $(jf_as n)" "$@"
    elif [ -n "$jf_stamp" ]; then
        jf_find "-type f $(jf_as n)" "$@"
    fi && return $jf_status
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
