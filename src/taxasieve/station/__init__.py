"""A results folder that keeps growing: arrivals, running counts, and alerts."""
