"""The pages, in Chromium."""

from playwright.sync_api import expect

MARKUP = "<img src=x onerror=document.title='ran'><b>\"bold\"</b>&amp;{{7*7}}"


def test_it_follows_jobs_with_no_wait_running_and_keeps_the_focus(user, dashboard, page):
    gate = user.folder / "gate"
    script = f"echo begun; until [ -e {gate} ]; do sleep 0.1; done; echo broke >&2; exit 3"
    user("submit", "--name", "gated", "--", "sh", "-c", script)
    served = dashboard()
    page.goto(served.link)
    expect(page.get_by_text("1 running", exact=True)).to_be_visible()
    expect(page.locator("#age")).to_contain_text("Checked")
    assert served.token not in page.url

    link = page.get_by_role("link", name="1 · gated")
    for _ in range(3):
        page.keyboard.press("Tab")
    expect(link).to_be_focused()
    user("submit", "--name", "newer", "--", "true")
    gate.touch()
    expect(page.get_by_text("1 failed", exact=True)).to_be_visible()
    expect(page.get_by_role("link", name="2 · newer")).to_be_visible()
    expect(link).to_be_focused()

    page.keyboard.press("Enter")
    page.get_by_role("link", name="exit").click()
    expect(page.locator("#jobs")).to_be_focused()
    page.locator("#jobs").get_by_role("link", name="1.1").click()
    expect(page.get_by_role("group", name="Output")).to_have_text("begun")
    expect(page.get_by_role("group", name="Errors")).to_have_text("broke")

    served.process.terminate()
    expect(page.get_by_role("alert")).to_contain_text("out of date")


def test_a_jobs_text_stays_text_on_a_narrow_page_that_loads_nothing_from_elsewhere(user, dashboard, page):
    long_word = "w" * 300
    table = user.write("values.tsv", f"value\n{MARKUP}\n")
    command = ("sh", "-c", 'echo "$1" "$2" >&2; exit 1', "sh", "{value}", long_word)
    user("run", "--table", table, "--name", "{value}" + long_word[:60], "--", *command, status=1)
    served, requested, complaints = dashboard(), [], []
    page.on("request", lambda request: requested.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)
    page.set_viewport_size({"width": 340, "height": 700})
    page.goto(served.link)
    for path, place in (("/", ".sample"), ("/1", "#jobs"), ("/1.1", "h1"), ("/1.1", "pre")):
        page.goto(served.address + path)
        expect(page.locator(place)).to_contain_text(MARKUP)
        assert page.locator("main img, main b").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 340
    assert complaints == []
    assert {url.split("/")[2] for url in requested} == {f"127.0.0.1:{served.port}"}


def test_the_private_file_opens_it_and_the_bare_address_does_not(user, dashboard, page):
    served = dashboard()
    page.goto(served.address)
    expect(page.get_by_role("alert")).to_contain_text("needs its token")
    expect(page.locator("#view")).to_be_empty()

    [file] = (user.home / "dashboard").iterdir()
    page.goto(file.as_uri())
    expect(page.get_by_text("None yet")).to_be_visible()

    def lightness():
        return page.evaluate("Number(getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0])")

    light = lightness()
    page.emulate_media(color_scheme="dark")
    assert lightness() < 50 < 200 < light
