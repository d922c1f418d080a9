"""Fork this running agent into steered copies. See docs/live.md."""

from forkmind.livebranch.agent.api import Branch, Outcome, branch, branch_point
from forkmind.livebranch.agent.link import BranchError

__all__ = ["Branch", "BranchError", "Outcome", "branch", "branch_point"]
