"""What runs inside an agent. It uses only the standard library, since the agent's Python may have nothing else."""
