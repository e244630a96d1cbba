"""Finds look-alikes with the shipped network: groups, searches and suggestions."""
