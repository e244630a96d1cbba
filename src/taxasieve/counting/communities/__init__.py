"""Which taxa a sample holds: each individual's chances, and joint draws of the whole community."""
