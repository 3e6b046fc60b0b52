#!/bin/sh
# Writes the commonest words of a text to top.txt.
tr -cs '[:alpha:]' '\n' <"$1" | tr '[:upper:]' '[:lower:]' | sort | uniq -c | sort -k1,1nr -k2 | head -n 3 >top.txt
echo "counted $1 on ${SLURM_CLUSTER_NAME:-this machine}"
