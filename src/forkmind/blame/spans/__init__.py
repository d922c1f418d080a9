"""Cuts a request into a tree of spans, and makes valid requests with some of them left out."""

from forkmind.blame.spans.model import Mark, Place, Span
from forkmind.blame.spans.request import CutRequest

__all__ = ["CutRequest", "Mark", "Place", "Span"]
