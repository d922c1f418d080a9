"""A run, step by step: what each step did and what came back, what it added, and which call started a subagent."""
