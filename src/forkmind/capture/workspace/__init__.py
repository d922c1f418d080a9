"""Taking snapshots of the folder that a program works in, while it is recorded."""
