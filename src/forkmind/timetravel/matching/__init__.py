"""Whether two requests ask the same question. `matcher.py` says what counts, and what does not."""

from forkmind.timetravel.matching.matcher import Envelope, Fingerprint, Masks, Matcher, RunEnvironment

__all__ = ["Envelope", "Fingerprint", "Masks", "Matcher", "RunEnvironment"]
