"""What `extract` does: from the files of whole frames to a folder of particles."""
