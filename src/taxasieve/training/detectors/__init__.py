"""Detectors: a few targets against everything else."""
