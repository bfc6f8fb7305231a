"""The manual's generated pages are current."""

import pytest

from scripts import reference


@pytest.mark.parametrize("page", reference.PAGES)
def test_a_generated_page_is_current(page):
    assert (reference.DOCS / page).read_text() == reference.current(page), "Run `make reference`."
