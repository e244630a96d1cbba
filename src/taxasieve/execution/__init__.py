"""Runs units of work on local threads or on Ray."""
