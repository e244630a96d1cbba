"""FlowCam runs: a list of particles, the collages that they are cut from, and a volume."""
