"""Run jobs on this machine or on Slurm, and record how each one ended."""
