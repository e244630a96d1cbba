"""The study of detectors on novel classes and a shifting background."""
