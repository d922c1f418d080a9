"""Fork this running agent into steered copies. See docs/live.md."""

from forkmind.snapshots.agent.branching import Branch, Outcome, branch, branch_point
from forkmind.snapshots.agent.link import BranchError

__all__ = ["Branch", "BranchError", "Outcome", "branch", "branch_point"]
