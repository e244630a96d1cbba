"""An expert's decisions, and the labels that follow from them."""
