import html
import re
from dataclasses import replace

import numpy as np

from gematlas.app.report.page import report
from gematlas.app.report.pictures import Pictures, drawn_pictures
from gematlas.atlas_data import Atlas, load
from gematlas.atlas_data.model.hash_equations import locate_physical
from tests.app.views.by_hand import evaluate
from tests.app.views.wired import wired


def test_its_equations_locate_random_physical_addresses():
    atlas = load("h100")
    listings = re.findall(r"<pre>(.*?)</pre>", report(atlas, Pictures()), re.DOTALL)
    slices, sets = (html.unescape(listing).splitlines() for listing in listings[:2])
    addresses = np.random.default_rng(3).integers(0, 1 << 36, 500).tolist()
    located = locate_physical(atlas, addresses)
    assert [evaluate(slices, address)["slice"] for address in addresses] == located.slice.tolist()
    assert [evaluate(sets, address)["set"] for address in addresses] == located.set.tolist()


def test_a_hypothetical_atlas_is_marked_in_a_banner_and_in_every_finding():
    atlas = Atlas(replace(wired().card, hypothetical=True), wired().records)
    page = report(atlas, Pictures())
    assert "<p>HYPOTHETICAL: " in page
    assert page.count(" (hypothetical)</td>") == len(atlas.findings)
    assert "hypothetical" not in report(wired(), Pictures()).lower()


def test_sentences_and_titles_are_text_in_the_page(qapp):
    page = report(wired(), drawn_pictures(wired()))
    assert "<p>The L2 replacement policy is lru." in page
    assert "<td>L2 associativity <code>l2.ways</code>" in page
