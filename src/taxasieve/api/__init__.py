"""The objects in memory, and one short function a command: wiring only."""
