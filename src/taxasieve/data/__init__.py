"""Items, images, the results folder, decisions, safe output and errors."""
