#!/bin/sh
# Try: jobferry check squares.sh. With a Slurm cluster: jobferry run squares.sh
#SBATCH --job-name=squares
#SBATCH --array=2-10:2%3
#SBATCH --time=0:30
#SBATCH --output=%x-%a.out

echo "$SLURM_ARRAY_TASK_ID squared is $((SLURM_ARRAY_TASK_ID * SLURM_ARRAY_TASK_ID))"
