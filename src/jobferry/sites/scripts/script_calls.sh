# shellcheck shell=sh
# What the spec of a user's batch script may call. It is added to parcel.sh, so the runner has it only then.

# These come from the runner.
# shellcheck disable=SC2154
# Every sh in use has test's -nt.
# shellcheck disable=SC3013

# FOLDER NAME
jf_path() {
    case $2 in /*) printf %s "$2" ;; *) printf %s "$1/$2" ;; esac
}

jf_enter() {
    jf_folder=$(jf_path "$PWD" "$1")
    case $1 in /*) ;; *) [ -n "$jf_place" ] || mkdir -p "$jf_folder" ;; esac
    cd "$jf_folder" || exit
}

# STREAM replace|append FOLDER NAME NAME_IF_THAT_IS_A_FOLDER. The link is what `logs` and `fetch` read.
jf_divert() {
    jf_file=$(jf_path "$3" "$4")
    if [ -n "$5" ] && { [ -d "$jf_file" ] || [ "${jf_file%/}" != "$jf_file" ]; }; then jf_file=${jf_file%/}/$5; fi
    mkdir -p "${jf_file%/*}/" || exit
    if [ "$2" = append ]; then : >>"$jf_file"; else : >"$jf_file"; fi
    [ ! -f "$jf_file" ] || ln -sf "$jf_file" "$jf_home/$1"
    if [ "$1" = stdout ]; then exec >>"$jf_file"; else exec 2>>"$jf_file"; fi
}

# STREAM: without this, a script's own file would just break off, where its batch system says why.
jf_tell_why_stopped() {
    if grep -qxF "stop $jf_job timeout ." "$jf_claim"; then
        echo "jobferry: the job was stopped at its time limit"
    elif [ -n "$jf_signalled" ]; then
        tail -n 5 "$jf_parcel/logs/$jf_index" 2>/dev/null
    fi >>"$jf_home/$1"
}

# SIGNAL SECONDS: for the program that is about to replace this shell.
jf_warn() {
    jf_process=$(exec sh -c 'echo $PPID') jf_due=$((jf_started + $2))
    ({
        while sleep 1 && kill -0 "$jf_process"; do
            jf_read_clock
            [ "${jf_now%.*}" -lt "$jf_due" ] || exec sh -c 'kill -"$0" "$1"' "$1" "$jf_process"
        done
    } >/dev/null 2>&1 &)
}

# dash does not pass on the functions that bash exports, and `module` is one.
jf_exec_with_functions() {
    jf_functions=$({ sed -z -n "/^BASH_FUNC_/ { s/'/'\\\\''/g; s/.*/'&' /; p; }" "/proc/$$/environ" | tr -d '\000'; } 2>/dev/null)
    eval "exec \${jf_apart:+\"\$jf_apart\"} env $jf_functions \"\$@\""
}

# FOLDER NAME NAME_THERE
jf_return() {
    [ -e "./$2" ] || return 0
    jf_file=$(jf_path "$1" "$3")
    if [ -d "./$2" ]; then
        mkdir -p "$jf_file" && cp -RLf "./$2/." "$jf_file"
    else
        mkdir -p "${jf_file%/*}/" && cp -f "./$2" "$jf_file"
    fi 2>>"$jf_home/notes" || jf_missing "the output $2 could not be copied to $jf_file"
}

# FOLDER EXCEPTION...
jf_return_new() {
    jf_folder=$1
    shift
    for jf_name in * .*; do
        if [ -L "./$jf_name" ] || [ ! -f "./$jf_name" ]; then continue; fi
        # gunzip, tar and cp -p give a new file an old time, so that alone cannot tell.
        if jf_is_input "$jf_name" && [ ! "./$jf_name" -nt "$jf_parcel/complete" ]; then
            [ -n "$(find "./$jf_name" -cnewer "$jf_home/staged")" ] || continue
        fi
        for jf_exception; do [ "$jf_name" != "$jf_exception" ] || continue 2; done
        jf_return "$jf_folder" "$jf_name" "$jf_name"
    done
}
