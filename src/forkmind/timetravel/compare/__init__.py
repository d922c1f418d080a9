"""Comparing two nodes, two attempts or two runs."""

from forkmind.timetravel.compare.models import CallDiff, Comparison, ConversationDiff, Figures, MessageDiff, StepDiff
from forkmind.timetravel.compare.refs import compare

__all__ = ["CallDiff", "Comparison", "ConversationDiff", "Figures", "MessageDiff", "StepDiff", "compare"]
