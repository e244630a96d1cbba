"""From labelled images to a model: splits, heads, detectors and backtests."""
