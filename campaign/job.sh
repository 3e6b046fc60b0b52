#!/bin/sh
# The campaign's job. It notes its own start and end in the ledger beside this file, whatever jobferry believes.
#   job.sh [held]     A held job waits while the file `hold`, or one for its own execution, is there.
here=${0%/*}

end() {
    echo "end $JOBFERRY_JOB $$ $1" >>"$here/ledger"
    exit "$2"
}

echo "start $JOBFERRY_JOB $$ $PPID $SLURM_CLUSTER_NAME" >>"$here/ledger"
while [ "${1:-}" = held ] && { [ -e "$here/hold" ] || [ -e "$here/hold.$JOBFERRY_JOB.$$" ]; }; do sleep 0.3; done
case $JOBFERRY_INDEX in
    *37) end failed 3 ;;
    *73) end barren 0 ;;
esac
echo "$JOBFERRY_JOB $$" >out || end failed 1
[ ! -e blob ] || cp blob copy || end failed 1
end made 0
