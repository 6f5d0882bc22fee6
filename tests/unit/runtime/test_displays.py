"""`lm.describe`, and what IPython and notebooks show."""

from html.parser import HTMLParser

import numpy as np
import pytest

import localmath as lm

NAME = '<script>alert("&amp;\'")</script>$x$\x1b[2J\n'


def model(name="u"):
    cells, bins = lm.Space(3, name=f"{name} cells"), lm.Space(2)
    u, v, total = lm.Field(cells, np.float32, name=name), lm.Field(cells, np.float32), lm.Field(bins, np.float32)
    owner = lm.FixedRelation(cells, bins, degree=1, name=f"{name} owner")
    kept = lm.Collection(np.dtype([(name, np.float32)]), 8, groups=bins, name=f"{name} kept")
    dt = lm.Parameter("dt", np.float32, bounds=(-1, 1))

    @lm.law(lm.periodic(cells))
    def smooth(i):
        assert dt > 0, NAME
        u[i] = u[i - 1] + dt * u[i + 1]

    @lm.law(cells)
    def square(i):
        v[i] = u[i] * u[i]

    @lm.law(cells)
    def add_up(i):
        total[owner(i)] += v[i]

    bindings = {u: lm.allocate([1, 2, 3]), v: lm.temporary(), total: lm.allocate(0), owner: [0, 1, 1]}
    return lm.sequence(lm.repeat(smooth, 3), square, add_up), bindings, [cells, u, owner, kept, dt]


def words(subject):
    return " ".join(str(lm.describe(subject)).split())


def test_a_law_shows_its_footprints_and_a_plan_its_schedule_reasons_and_workspace():
    law, bindings, _ = model()
    plan = lm.plan(lm.bind(law, bindings), threads=1)
    for part in ("repeat 3 (smooth), square, add_up", "u at offsets [[-1], [1]], halo [1], periodic", "under reduce"):
        assert part in words(law) and part in words(plan)
    assert "dt: float32, from -1" in words(law) and "strategy" not in words(law) and "workspace" not in words(law)
    facts, text = lm.inspect(plan), words(plan)
    assert f"workspace {facts['workspace_bytes']:,} bytes, padding included u" in text and "12 bytes, temporary" in text
    for port in (port for stage in facts["schedule"] for port in stage["ports"]):
        assert f"{port['name']}: {port['strategy']}, since {port['reason']}" in text


def test_a_receipt_shows_its_failure_only_once_it_is_waited_for(fails):
    law, bindings, _ = model()
    prepared = lm.prepare(law, bindings, "reference")
    receipt = prepared.execute(dt=-1)
    assert "pending" in words(receipt) and "leases 0 of 1 free" in words(prepared) and "halo [1]" in words(prepared)
    error = receipt.settle()
    assert all(part in words(receipt) for part in (error.code, f"test_displays.py:{error.origin.line}", error.hint))
    with fails("option"):
        lm.describe(np.ones(3))


def test_descriptors_show_their_sizes():
    cells = lm.Space((30, 40), name="cells")
    key = lm.Field(cells, np.int32, name="key")
    assert "1,200 items element float32[3], 12 bytes storage 14,400 bytes" in words(lm.Field(cells, (np.float32, 3)))
    assert "tables none of its own reads key" in words(lm.IndexRelation(key, cells))
    assert "n items" in words(lm.Field(lm.Space(lm.Extent("n")), bool)) and "items ?" in words(lm.Space(None))
    assert "capacity 1,000 records" in words(lm.KeyedCollection(np.int32, np.float32, 1000))
    assert words(lm.Parameter("on", bool)).endswith("type bool")
    assert words(lm.Parameter("n", np.int32, bounds=(0, None))).endswith("int32, from 0")


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def test_a_notebook_gets_text_and_html_in_which_names_stay_text():
    formatter = pytest.importorskip("IPython.core.formatters").DisplayFormatter()
    law, bindings, descriptors = model(NAME)
    bound = lm.bind(law, bindings)
    prepared = lm.prepare(bound, backend="reference")
    (receipt := prepared.execute(dt=0)).settle()
    for subject in (law, bound, lm.plan(bound), prepared, receipt, *descriptors[:-1]):
        shown = formatter.format(subject)[0]
        page = Page(shown["text/html"])
        assert page.tags <= {"div", "b", "code", "table", "tr", "th", "td", "details", "summary"}
        assert '<script>alert("&amp;' in page.text and "\x1b" not in page.text + shown["text/plain"]
        assert shown["text/plain"] == str(lm.describe(subject)) and shown["text/html"] == subject._repr_html_()
    assert formatter.format([law])[0] == {"text/plain": f"[{law!r}]"}
