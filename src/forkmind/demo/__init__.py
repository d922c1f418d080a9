"""`forkmind demo`, and the pretend file server that it shares with an example. Importing this loads nothing else."""
