"""Whole frames: photographs, scans, an instrument's raw frames, and video."""
