"""What each command does: wiring between the layers below."""
