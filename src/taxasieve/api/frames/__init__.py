"""From whole frames to single organisms."""
