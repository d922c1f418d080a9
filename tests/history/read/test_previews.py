"""Previews show no Markdown marks, and leave code as it is."""

import pytest

from forkmind.history.read.previews import without_marks
from tests.support import user
from tests.support.recording import Recorder


@pytest.mark.parametrize(
    ("stored", "shown"),
    [
        ("## Plan **Edit** the `__init__.py` file", "Plan Edit the __init__.py file"),
        ("Done. ### Next *soon*, or ~~never~~", "Done. Next soon, or never"),
        ("> - ***Both*** and **a *b* c**", "Both and a b c"),
        ("See [the docs](https://example.test/a) and ![a cat](cat.png)", "See the docs and a cat"),
        ("Run: ```python print(2 ** 3) ``` then stop", "Run: print(2 ** 3) then stop"),
        ("`**kept**` and **`bold code`**", "**kept** and bold code"),
        ("__two words__ and _one_", "two words and one"),
        ("| a | b | |---|:---:| | 1 | 2 |", "| a | b | | 1 | 2 |"),
        ("It is **very impor…", "It is very impor…"),
        ("Call `some_func…", "Call some_func…"),
        ("See [docs](https://exam…", "See docs"),
        ("这是**重点**内容", "这是重点内容"),
    ],
)
def test_marks_are_taken_out(stored, shown):
    assert without_marks(stored) == shown


@pytest.mark.parametrize(
    "stored",
    [
        "__init__.py and __main__.py in __pycache__/",
        "if __name__ == '__main__': snake_case_name, _private, obj._x_",
        "2*3*4 and 2 * 3 * 4 and 2**8",
        "def f(*args, **kwargs): g(*args, **kwargs)",
        "src/**/*.py and *.js, *.ts",
        "handlers[0](event) # issue #12",
        "<b>text</b> &amp; one ` tick",
        "***",
    ],
)
def test_code_keeps_its_marks(stored):
    assert without_marks(stored) == stored


def test_lists_take_the_marks_out_of_what_is_stored(box):
    with Recorder(box) as record:
        record.chat(user("# Fix `cart.py`"), reply="**Done.**")
    [node] = box.open().log().items
    assert node.prompt == "Fix cart.py"
    assert node.reply == "Done."
