"""Review mode, end to end: edit in Chromium, download the file, and load it in a server."""

import httpx
from playwright.sync_api import expect

from signavox.server.runner import serve_in_thread
from signavox.settings import Settings


def select_sign(page, gloss):
    page.fill("#search", gloss)
    page.click(f'#signs button[value="{gloss}"]')
    expect(page.locator("#entry")).to_have_value(
        fetch_entry_text(page.url.partition("/#")[0], gloss)
    )


def fetch_entry_text(server, gloss):
    return httpx.get(f"{server}/v1/review/entry", params={"gloss": gloss}).json()["text"]


def compose_clip(server, **request):
    return httpx.post(f"{server}/v1/compose", json=request, timeout=60).json()


def fetch_lexicon(server):
    urls = (f"{server}/v1/lexicon?limit=1000&offset={offset}" for offset in (0, 1000, 2000))
    return {sign["gloss"]: sign for url in urls for sign in httpx.get(url).json()["signs"]}


def test_review_persists_across_reload_and_exports_a_loadable_lexicon(open_tab, server, tmp_path):
    tab = open_tab("/#dictionary", size=(760, 700), stage=False)
    page = tab.page
    tab.expected_errors.append("status of 422")
    lexicon, hello_clip = fetch_lexicon(server), compose_clip(server, glosses="HELLO")
    page.click("#review-mode")
    for gloss, verdict in [("YES", "right"), ("CAT", "wrong"), ("PLEASE", "regional")]:
        select_sign(page, gloss)
        page.click(f"#{verdict}")
        expect(page.locator(f"#{verdict}")).to_have_attribute("aria-pressed", "true")
    page.fill("#review-note", "<b>Ohio</b> #BUS")

    select_sign(page, "HELLO")
    header_line = page.input_value("#entry").split("\n")[0]
    page.fill("#entry", f"{header_line}\n\n  right B up/out at chinn")
    expect(page.locator("#entry-error")).to_contain_text("line 3: 'chinn' is not a place")
    page.click("#review-download")
    expect(page.locator("#dictionary-error")).to_contain_text("HELLO, line 3")
    edited_text = f"{header_line}\n  right B up/out at front\n  then right up 20"
    page.fill("#entry", edited_text)
    tab.wait_until("signavox.player.clip")
    expect(page.locator("#entry-error")).to_be_empty()
    preview_frames = tab.get_clip()["frames"]
    assert preview_frames != hello_clip["frames"]

    page.reload()
    page.click("#review-mode")
    page.fill("#search", "hello")
    page.click('#signs [value="HELLO"] [data-review="corrected"]')
    expect(page.locator("#entry")).to_have_value(edited_text)
    with page.expect_download() as download:
        page.get_by_role("button", name="Download 4 changes").click()
    path = tmp_path / download.value.suggested_filename
    download.value.save_as(path)
    assert "# PLEASE: regional. <b>Ohio</b> #BUS\n" in path.read_text()
    assert (fetch_lexicon(server), compose_clip(server, glosses="HELLO")) == (lexicon, hello_clip)

    with serve_in_thread(Settings(port=0, lexicon=[path])) as reviewed_server:
        assert compose_clip(reviewed_server, text="hello")["frames"] == preview_frames
        cat_signs = compose_clip(reviewed_server, text="cat")["signs"]
        assert [sign["source"] for sign in cat_signs] == ["fingerspelled"]
        del lexicon["CAT"]
        lexicon["YES"]["status"] = lexicon["HELLO"]["status"] = "reviewed"
        assert fetch_lexicon(reviewed_server) == lexicon

    page.on("dialog", lambda dialog: dialog.accept())
    page.click("#review-discard")
    expect(page.locator("#entry")).to_have_value(fetch_entry_text(server, "HELLO"))
    assert page.evaluate("localStorage.length") == 0


def test_review_keeps_verdicts_and_comments_lists_them_and_corrects_locations(open_tab):
    tab = open_tab("/#dictionary", size=(760, 700), stage=False)
    page = tab.page
    tab.expected_errors.append("status of 422")
    page.click("#review-mode")
    select_sign(page, "CAT")
    page.click("#wrong")
    page.fill("#review-note", "<b>Two hands</b>")
    page.press("#entry", "x")
    expect(page.locator("#entry-error")).not_to_be_empty()
    expect(page.locator("#wrong")).to_have_attribute("aria-pressed", "true")
    select_sign(page, "YES")
    page.fill("#entry", page.input_value("#entry") + "  # too fast?")

    select_sign(page, "HELLO")
    page.click("#notation-help summary")
    expect(page.locator("#notation-names")).to_contain_text("forehead-side")
    # The server has no suggestion for an uppercase name.
    page.fill("#entry", "HELLO: hello\n  right B up/out at TEMPLE # as in Ohio")
    page.locator("#entry-corrections button").first.click()
    corrected_line = "  right B up/out at temple # as in Ohio"
    expect(page.locator("#entry")).to_have_value(f"HELLO: hello\n{corrected_line}")
    expect(page.locator("#entry-error")).to_be_empty()
    with page.expect_download() as download:
        page.click("#review-download")
    text = download.value.path().read_text()
    assert f"{corrected_line}\n  status reviewed" in text
    assert "# too fast?" in text
    assert (text.count("status reviewed"), text.count("status rejected")) == (1, 1)

    page.click("#saved-reviews summary")
    items = page.locator("#review-list .sign")
    expect(items).to_have_text(["CAT<b>Two hands</b>", "HELLO", "YES"])
    statuses = items.locator("b").evaluate_all("nodes => nodes.map(node => node.dataset.review)")
    assert statuses == ["wrong", "corrected", "noted"]
    items.first.click()
    expect(page.locator("#review-note")).to_have_value("<b>Two hands</b>")
    page.get_by_role("button", name="Remove the review of CAT").click()
    expect(items).to_have_text(["HELLO", "YES"])
    expect(page.locator("#wrong")).to_have_attribute("aria-pressed", "false")
