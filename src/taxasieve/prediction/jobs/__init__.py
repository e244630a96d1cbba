"""Fills a results folder, resumably, on this machine or on Ray."""
