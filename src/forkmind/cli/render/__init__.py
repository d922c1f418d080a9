"""Results, written out for the terminal."""
