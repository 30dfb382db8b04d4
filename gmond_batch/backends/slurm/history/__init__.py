"""What Slurm's accounting remembers."""
