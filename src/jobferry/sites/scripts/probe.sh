# shellcheck shell=sh
# Looks for a batch system's command, first as jobferry will run it and then in a login shell.
#   sh -c "$(cat probe.sh)" COMMAND...
# Prints lines of KEY=VALUE, each after "jobferry:".

for name in "$0" "$@"; do
    if path=$(command -v "$name"); then printf 'jobferry:plain:%s=%s\n' "$name" "$path"; fi
done
printf 'jobferry:plain:SLURM_CONF=%s\n' "${SLURM_CONF:-}"

# shellcheck disable=SC2016
"$(command -v bash || echo sh)" -l -c '
    for name; do
        if path=$(command -v "$name"); then printf "\njobferry:login:%s=%s\n" "$name" "$path"; fi
    done
    printf "\njobferry:login:SLURM_CONF=%s\n" "${SLURM_CONF:-}"
    if [ -d "${SCRATCH:-}" ] && [ -w "$SCRATCH" ]; then printf "jobferry:login:SCRATCH=%s\n" "$SCRATCH"; fi
' sh "$0" "$@" 2>/dev/null
exit 0
