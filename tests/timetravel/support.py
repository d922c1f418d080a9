"""What the tests of forks share."""


def actions(fork):
    """For each branch, the tools that it called, or else its error."""
    return [[call.name for call in branch.turn.tool_calls] or branch.turn.error for branch in fork.branches]
