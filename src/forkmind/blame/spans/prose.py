"""Cuts plain text into paragraphs, lines and sentences, until each is short enough to quote."""

import re
import string
from collections.abc import Iterator
from itertools import pairwise

from forkmind.blame.spans.pieces import MAX_LEAF_CHARACTERS, TextPiece, grouped

_BLANK_LINES = re.compile(r"\n(?:[ \t\r]*+\n)+")
_LINE_END = re.compile(r"\n")
_SENTENCE_END = re.compile(r"""(?<![.!?…])[.!?…؟।]++["'”’»)\]*_]*+\s+|[。！？]++[」』）”’]*+\s*""")
_CLAUSE_END = re.compile(r"[;:,]\s+|[；：，、]")
_SPACE = re.compile(r"\s+")
_CODE = re.compile(r"[;{]\s*$|[=!]=|\w\(.*[\"']|\) \{| = ")
_INITIALS = re.compile(r"[A-Z]|(?:[A-Za-z]\.)+[A-Za-z]")
_ALWAYS_CONTINUED = {"mr", "mrs", "ms", "dr", "prof", "st", "vs", "cf"}
_ABBREVIATIONS = {"etc", "inc", "ltd", "co", "corp", "no", "fig", "approx", "ca", "al", "p", "pp", "vol", "sec", "ext"}
_MIN_WRAPPED_LINE = 40
_FILLER = string.punctuation + string.whitespace


def cut_prose(text: str, start: int, end: int) -> list[TextPiece]:
    """The paragraphs in this range of the text."""
    if text.startswith(("\n", "\r\n"), start, end):  # It ends a line of JSON, and must stay with that.
        start = text.index("\n", start) + 1
    paragraphs = []
    breaks = [match.end() for match in _BLANK_LINES.finditer(text, start, end)]
    for left, right in pairwise([start, *breaks, end]):
        paragraphs += grouped(text, left, right, _lines(text, left, right))
    return paragraphs


def _lines(text: str, start: int, end: int) -> list[TextPiece]:
    breaks = [match.end() for match in _LINE_END.finditer(text, start, end)]
    if text[start:end].rstrip().endswith((".", "!", "?", ":")):
        bounds = [start, *breaks, end]
        breaks = [
            middle
            for left, middle, right in zip(bounds, bounds[1:], bounds[2:], strict=False)
            if not _is_wrapped(text[left:middle].strip(), text[middle:right].strip())
        ]
    lines = []
    for left, right in pairwise([start, *breaks, end]):
        lines += grouped(text, left, right, _sentences(text, left, right))
    return lines


def _is_wrapped(line: str, following: str) -> bool:
    """Whether a sentence runs on from one line into the next."""
    if not _MIN_WRAPPED_LINE <= len(line) <= MAX_LEAF_CHARACTERS or _CODE.search(line):
        return False
    return (line[-1].isalnum() or line[-1] == ",") and following[:1].islower()


def _sentences(text: str, start: int, end: int) -> list[TextPiece]:
    """The sentences of a line. A line of code is one, and a line of punctuation has none."""
    line = text[start:end]
    if not line.strip(_FILLER):
        return []
    start += len(line) - len(line.lstrip())
    end = start + len(line.strip())
    breaks = [match.end() for match in _SENTENCE_END.finditer(text, start, end) if _ends_sentence(match, start)]
    is_code = len(line) <= MAX_LEAF_CHARACTERS and not line.rstrip().endswith((".", "!", "?")) and _CODE.search(line)
    bounds = [start, end] if is_code else [start, *breaks, end]
    sentences = []
    for left, right in pairwise(bounds):
        parts = list(_quotable_parts(text, left, right))
        sentences += parts if len(parts) == 1 else grouped(text, left, right, parts)
    return sentences


def _ends_sentence(match: re.Match[str], line_start: int) -> bool:
    if not match[0].startswith("."):
        return True
    text = match.string
    following = text[match.end() : match.end() + 1]
    if match[0].startswith(".."):
        return not following.islower()
    words_before = text[max(line_start, match.start() - 20) : match.start()].split()
    if not words_before:
        return False
    word = words_before[-1].lstrip("(\"'")
    is_list_number = len(words_before) == 1 and word.isdigit()
    if is_list_number or word.lower() in _ALWAYS_CONTINUED or _INITIALS.fullmatch(word):
        return False
    return following.isupper() or word.lower() not in _ABBREVIATIONS


def _quotable_parts(text: str, start: int, end: int) -> Iterator[TextPiece]:
    """A sentence whole or, if it is too long, in parts that end at a clause or else at a word."""
    while start < end:
        stop = end
        if end - start > MAX_LEAF_CHARACTERS:
            earliest = start + MAX_LEAF_CHARACTERS // 3
            latest = start + MAX_LEAF_CHARACTERS
            gaps = list(_CLAUSE_END.finditer(text, earliest, latest)) or list(_SPACE.finditer(text, earliest, latest))
            stop = gaps[-1].end() if gaps else latest
        if quotation := text[start:stop].strip():
            yield TextPiece(start=start, end=stop, text=quotation)
        start = stop
