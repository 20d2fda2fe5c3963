from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

from rigloop.analysis_offline.pages import MOST_ROWS, Page, shown


class Parsed(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(page.html())

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.texts.append(data)


def test_what_a_user_typed_stays_text_and_the_page_needs_no_other_file():
    typed = '"><b>$\\nope$ & co'
    page = Page(typed, typed)
    page.heading(typed)
    page.text(typed)
    page.warnings([typed])
    page.facts({typed: typed})
    page.table([{typed: typed}], typed)
    with page.figure(typed, panels=4) as axes:
        axes[0].set(title=typed, yscale="log")
    parsed = Parsed(page)
    assert "b" not in [tag for tag, _ in parsed.tags]
    assert parsed.texts.count(typed) == 12
    (picture,) = [attrs for _, attrs in parsed.tags if "src" in attrs or "href" in attrs]
    assert picture["alt"] == typed
    assert picture["src"].startswith("data:image/png;base64,iVBOR")


def test_a_long_table_says_that_it_is_cut():
    page = Page("t")
    page.table(pd.DataFrame({"n": range(1000)}))
    parsed = Parsed(page)
    assert [tag for tag, _ in parsed.tags].count("td") == MOST_ROWS
    assert f" The first {MOST_ROWS} of 1,000 rows." in parsed.texts


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (None, "–"),
        (np.nan, "–"),
        (pd.NA, "–"),
        (0, "0"),
        (np.float32(1.2345), "1.23"),
        (12345.6, "12346"),
        (np.True_, "yes"),
        ("False", "False"),
        ("nan", "nan"),
    ],
)
def test_values_are_shown_briefly_and_missing_is_not_zero(value, text):
    assert shown(value) == text
