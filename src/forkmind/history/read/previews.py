"""Takes the Markdown marks out of a stored preview.

A preview is the start of a text with its lines joined, so a Markdown parser would find none of its blocks. It may as
well be a tool's output as prose, so whatever could be code keeps its marks: `__init__.py`, `2*3*4`, `**kwargs`.
"""

import re

_MAY_HAVE_MARKS = re.compile(r"[`#>*+_~\[]|^-|---")  # Most previews have none, and a graph reads thousands.
_CODE = re.compile(r"(?<!`)`(?!`)([^`]+)(?:`|(?<=…)$)|(?<!`)```(.+?)(?:```|$)")
_LANGUAGE = re.compile(r"^[\w+#-]* ")  # What follows an opening fence.
_STARTS_A_WORD = r"(?<![A-Za-z0-9_*~/\\])"
_ENDS_A_WORD = r"(?![A-Za-z0-9_*~/(]|\.[A-Za-z0-9])"
_HIDDEN_CODE = "\0"  # No stored text holds it.

# Each pattern is replaced by its group `text`.
_MARKS = [
    re.compile(pattern)
    for pattern in (
        r"^(?:(?:#{1,6}|>|[-*+]) )+(?P<text>)",  # The first line's heading, quote or bullet.
        r"(?<= )#{2,6} (?P<text>)",  # A later heading. A single # may be a comment or a number sign.
        r"(?<=[.:!?] )# (?P<text>[A-Z])",
        r"(?<= )(?:\|(?: ?:?-{3,}:? ?\|)+|-{3}) (?P<text>)",  # The rule in a table, or between paragraphs.
        r"(?<![\w\]])!?\[(?P<text>[^\[\]]+)\]\((?:[^\s()\0]+\)|[^\s()\0]*…$)",  # A link or an image.
        rf"{_STARTS_A_WORD}(?P<mark>\*{{1,3}}|~~)(?P<text>[^\s*/.,](?:.*?[^\s*/])??)(?P=mark){_ENDS_A_WORD}",
        rf"{_STARTS_A_WORD}(?P<mark>__?)(?P<text>[^\s_]+(?: [^\s_]+)+)(?P=mark){_ENDS_A_WORD}",
        rf"{_STARTS_A_WORD}(?<!\.)_(?P<text>[^\s_]+)_{_ENDS_A_WORD}",
        rf"{_STARTS_A_WORD}\*\*(?!kw)(?P<text>\w[^*]*)(?=\*?…$)\*?",  # Bold text whose end was cut off.
    )
]


def without_marks(preview: str) -> str:
    """The preview as a reader of the rendered text would see it. One that is nothing but marks stays as it is."""
    if not _MAY_HAVE_MARKS.search(preview):
        return preview
    code: list[str] = []

    def hide(match: re.Match[str]) -> str:
        inline, fenced = match.groups()
        code.append(inline or _LANGUAGE.sub("", fenced).strip())
        return _HIDDEN_CODE

    line = _CODE.sub(hide, preview)
    for pattern in _MARKS:
        replaced = 1
        while replaced:  # Marks may be nested.
            line, replaced = pattern.subn(r"\g<text>", line)
    for text in code:
        line = line.replace(_HIDDEN_CODE, text, 1)
    return line.strip() or preview
