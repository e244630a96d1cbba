"""Random checks by an expert, and the counts that follow from them."""
