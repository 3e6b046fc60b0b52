# shellcheck shell=sh
# Looks for batch systems' commands and variables, first as jobferry will run them and then in a login shell.
#   sh -c "$(cat probe.sh)" "$(cat probe.sh)" 'COMMAND...' 'VARIABLE...' IMITATIONS
# IMITATIONS has lines of SYSTEM=PATTERN, for systems that ship copies of others' commands.
# Prints lines of KEY=VALUE, each after "jobferry:".

shell=${4:-plain}
for name in $1; do
    path=$(command -v "$name") || continue
    printf '\njobferry:%s:%s=%s\n' "$shell" "$name" "$path"
    # What a login shell finds matters only if the plain one finds none.
    case " ${5:-} " in *" $name "*) continue ;; esac
    found="${found:-} $name"
    printf %s "$3" | while IFS='=' read -r owner pattern; do
        if grep -q -e "$pattern" "$path" 2>/dev/null; then printf 'jobferry:imitation:%s=%s\n' "$name" "$owner"; fi
    done
done
for name in $2; do
    printf '\njobferry:%s:%s=%s\n' "$shell" "$name" "$(printenv "$name")"
done

if [ "$shell" = plain ]; then
    "$(command -v bash || echo sh)" -l -c "$0" "$0" "$1" "$2" "$3" login "${found:-}" 2>/dev/null
elif [ -d "${SCRATCH:-}" ] && [ -w "$SCRATCH" ]; then
    printf 'jobferry:login:SCRATCH=%s\n' "$SCRATCH"
fi
exit 0
