"""Fork, replay, rerun and compare."""
