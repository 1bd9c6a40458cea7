"""The page in headless Chromium, and its server under several people at once."""

import json
import re
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from http.client import HTTPConnection
from pathlib import Path
from threading import Event
from types import SimpleNamespace
from urllib.parse import urlsplit

import pandas as pd
import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

import hbprior
from hbprior.labelling.learner import Learner
from hbprior.labelling.page import server as server_module
from hbprior.labelling.page.app import create_app
from hbprior.labelling.page.room import Room, Visitor
from tests import simulated
from tests.cli.running import run
from tests.labelling.test_screening import counts

ROWS = simulated.documents("space", "cooking", per_topic=4)
MARKUP = "<img src=x onerror=\"document.title='run'\"> </p><script>document.title='run'</script>"
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
TWO_TAPS = """async (gap) => {
  const tap = () => document.querySelector("#classes button").click();
  tap();
  await new Promise((resolve) => setTimeout(resolve, gap));
  tap();
}"""
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def chromium(need):
    need(path := shutil.which("chromium"), "install Chromium to test the page")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=OFFLINE)


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """Starts the command, and gives its process with the page's `address`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(Path(hbprior.__file__).parents[1]))
    started = []

    def start(line):
        command = [sys.executable, "-m", "hbprior", "label", "-o", "labels.csv", "--browser"]
        process = subprocess.Popen([*command, *line.split()], stderr=subprocess.PIPE, text=True)
        started.append(process)
        process.address = next(
            it[0] for line in process.stderr if (it := re.search(r"http\S+", line))
        )
        return process

    yield start
    for process in started:
        process.kill()
        assert "Traceback" not in process.communicate()[1]


@pytest.fixture
def visit(chromium):
    pages, problems = [], []

    def open_page(server, who=None, **options):
        pages.append(page := chromium.new_page(**options))
        page.on("pageerror", problems.append)
        page.on(
            "request",
            lambda it: server.address in it.url or "blob:" in it.url or problems.append(it.url),
        )
        page.goto(server.address)
        page.fill("#reply", who) if who else expect(page.locator("#reply")).not_to_have_value("")
        page.keyboard.press("Enter")
        expect(page.locator("#card")).to_be_focused()
        return page

    yield open_page
    for page in pages:
        page.context.close()
    assert not problems


def ready(page):
    expect(page.locator("#controls")).to_have_attribute("aria-busy", "false")


def press(page, key, action="answer"):
    ready(page)
    with page.expect_response(f"**/api/{action}"):
        page.keyboard.press(key)
    ready(page)


def reply(page, text, action):
    page.fill("#reply", text)
    press(page, "Enter", action)


def click(page, name, action=None):
    """Playwright waits for a button that is marked as disabled."""
    with page.expect_response(f"**/api/{action}") if action else nullcontext():
        page.get_by_role("button", name=name).first.click()
    ready(page)


def go(page, view):
    page.get_by_role("link", name=re.compile(f"^{view}( [0-9]+)?$")).click()
    expect(page.locator("#card" if view == "Label" else "#list-title")).to_be_focused()


def stop(server, number=signal.SIGTERM):
    """Returns the counts in the report, which is written as the command ends."""
    server.send_signal(number)
    assert server.wait(60) == 0
    return counts("report.html")


def shown(page):
    return page.locator("#card .text").text_content()


def read():
    return pd.read_csv("labels.csv", dtype=str, keep_default_na=False)


def assert_accessible(page):
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert not (found := Axe().run(page)).violations_count, found.generate_report()


def write_search():
    """Eight simulated works, of which the first is there twice."""
    search = pd.DataFrame({"title": [f"Study {k}" for k in ROWS.index], "abstract": ROWS["text"]})
    search = search.assign(doi=[f"10.1/{k}" for k in ROWS.index], year=2020, journal="Simulated")
    pd.concat([search, search[:1].assign(journal="Simul")]).to_csv("search.csv", index=False)


@pytest.mark.slow
def test_a_whole_screening_by_keyboard_with_undo_and_a_reload(serve, visit):
    write_search()
    server = serve("search.csv --who Ann --report report.html")
    page, topic = visit(server), dict(zip(ROWS["text"], ROWS["label"], strict=True))
    expect(page.locator("#card")).to_contain_text(re.compile(r"Simulated, 2020\s*10\.1/"))
    first = shown(page)
    page.keyboard.type("/a slip")
    page.keyboard.press("Enter")
    press(page, "2")
    assert read()["hbprior_note"][0] == "a slip" and shown(page) != first
    page.reload()
    expect(page.locator("#read")).to_have_text("1")
    press(page, "u", "undo")
    assert shown(page) == first and page.input_value("#note") == "a slip"
    for k in range(8):
        if k == 6:
            expect(page.locator("#card mark").first).to_be_visible()
            assert_accessible(page)
        press(page, "1" if topic[shown(page)] == "space" else "2")
    expect(page.locator("#card")).to_contain_text("No row is left")
    expect(page.locator("#verdict")).to_contain_text("Found 4 in 8 labels, with 0 unread")
    assert (read()["label"] == "include").equals(read()["abstract"].map(topic) == "space")
    assert len(read()) == 9 and set(read()["hbprior_who"]) == {"Ann"}
    assert pd.to_datetime(read()["hbprior_when"]).notna().all()

    for name in ("Labels", "Predictions", "Model"):
        with page.expect_download() as download:
            page.get_by_role("link", name=name).click()
        download.value.save_as(name)
    assert Path("Labels").read_bytes() == Path("labels.csv").read_bytes()
    predicted = pd.read_csv("Predictions")
    assert hbprior.load("Model").predict(predicted["text"]).tolist() == [*predicted["label"]]

    page.get_by_role("link", name="Duplicates").click()
    page.get_by_role("button", name="Not a duplicate").last.click()
    expect(page.locator("#total")).to_have_text("of 9 labelled")
    assert (read()["label"] != "").sum() == 8
    assert stop(server)["Sought for retrieval"] == 4


@pytest.mark.slow
def test_two_people_settle_a_conflict_and_a_killed_server_loses_nothing(serve, visit):
    write_search()
    server = serve("search.csv --who Ann --double 1")
    ann, bo = (
        visit(server),
        visit(server, "Bo", viewport={"width": 360, "height": 700}, color_scheme="dark"),
    )
    disputed = shown(ann)
    assert shown(bo) != disputed
    press(ann, "1")
    press(bo, "2")
    assert shown(bo) == disputed and "Ann" not in bo.locator("#card").text_content()
    press(bo, "2")
    expect(bo.locator("#agreement")).to_contain_text("agreed on 0 of 1")
    assert_accessible(bo)
    server.kill()
    server.wait()
    ready(ann)
    ann.keyboard.press("1")
    expect(ann.get_by_role("alert")).to_contain_text("not saved")

    ann = visit(serve("search.csv --who Ann"))
    ann.get_by_role("link", name="Conflicts").click()
    expect(ann.locator("#entries")).to_contain_text(re.compile("include Ann.*exclude Bo"))
    assert_accessible(ann)
    ann.get_by_role("button", name="Review").click()
    expect(ann.locator("#card")).to_be_focused()
    press(ann, "2")
    assert set(read()["label"]) == {"exclude"} and read()["hbprior_who"][0] == "Ann | Bo | Ann"


def test_markup_stays_text_and_an_answer_can_be_found_and_changed(serve, visit):
    pd.DataFrame({"text": [MARKUP, "Plain words"], MARKUP: MARKUP}).to_csv("docs.csv", index=False)
    page = visit(serve("docs.csv"), MARKUP)
    for name in (MARKUP, "plain"):
        page.fill("#note", MARKUP)
        page.click("#add")
        page.fill("#reply", name)
        press(page, "Enter")
    page.get_by_role("link", name="Answers").click()
    page.fill("#query", "WORDS plain")
    expect(page.locator("#entries li")).to_have_count(1)
    page.get_by_role("button", name="Change", exact=True).click()
    expect(page.locator("#card")).to_be_focused()
    page.fill("#note", "changed")
    page.keyboard.press("Enter")
    press(page, "1")
    assert read().set_index("text")["label"]["Plain words"] == MARKUP
    page.get_by_role("link", name="Answers").click()
    page.fill("#query", "")
    expect(page.locator("#entries .heading").last).to_have_text(MARKUP)
    assert page.locator("main img, main script, aside img").count() == 0 and page.title() != "run"


@pytest.mark.slow
def test_a_table_shows_its_cells_and_the_accuracy(serve, visit, person):
    person[0].to_csv("rows.csv", index=False)
    page = visit(serve("rows.csv --classes no,yes"))
    expect(page.locator("#card dt")).to_have_text([*person[0]])
    for key in "1212":
        press(page, key)
    expect(page.locator("#accuracy")).to_contain_text("Accuracy about")
    expect(page.locator("#verdict")).to_contain_text("Go on")
    with page.expect_download() as download:
        page.get_by_role("link", name="Model").click()
    assert hbprior.load(download.value.path()).predict_proba(person[0]).shape == (len(person[0]), 2)


def send(server, path, body=None, **headers):
    address = urlsplit(server.address)
    connection = HTTPConnection(address.netloc, timeout=120)
    path = path if path.startswith("/") else address.path + path
    headers = {"Content-Type": "application/json"} | headers
    connection.request("POST" if body else "GET", path, body and json.dumps(body), headers)
    with connection.getresponse() as response:
        return response.status, response.read()


def test_the_server_wants_its_secret_and_its_origin_and_sound_requests(serve):
    write_search()
    server, answer = serve("search.csv"), {"seat": "1", "who": "Ann", "row": 1, "label": "include"}
    assert server.address.startswith("http://127.0.0.1:")
    for path in ("/", "/wrong/", "/static/page.js", "/download/labels", "/%C3%A9/"):
        assert send(server, path)[0] == 403
    for headers in ({"Origin": "http://example.org"}, {"Origin": "null"}, {"Host": "example.org"}):
        assert send(server, "api/answer", answer, **headers)[0] == 403
    assert send(server, "api/answer", answer, **{"Content-Type": "text/plain"})[0] == 415
    for wrong in ({"row": 9}, {"row": "1"}, {"label": " "}, {"who": ""}, {"note": "x" * 5001}):
        assert send(server, "api/answer", answer | wrong)[0] == 400
    assert not Path("labels.csv").exists() and send(server, "api/answer", answer)[0] == 200

    Path(".labels.csv.lock").mkdir()  # so that nothing can be written
    assert send(server, "api/answer", answer | {"row": 2})[0] == 507
    Path(".labels.csv.lock").rmdir()
    assert send(server, "api/look", answer)[0] == 200 and len(read()) == 2


@pytest.mark.slow
def test_four_people_at_once_keep_all_their_answers(serve):
    rows = pd.DataFrame({"id": range(300), "x": [k % 7 for k in range(300)]})
    rows.to_csv("rows.csv", index=False)
    server = serve("rows.csv --classes even,odd")

    def work(who):
        visitor, given = {"seat": who, "who": who}, {}
        reply = send(server, "api/look", visitor)[1]
        for _ in range(40):
            row = json.loads(reply)["card"]["row"]
            given[str(row)] = (label := ["even", "odd"][row % 2]), who
            status, reply = send(server, "api/answer", visitor | {"row": row, "label": label})
            assert status == 200
        return given

    with ThreadPoolExecutor(4) as pool:
        given = {row: it for each in pool.map(work, "ABCD") for row, it in each.items()}
    server.kill()
    kept = {it.id: (it.label, it.hbprior_who) for it in read().itertuples()}
    assert len(given) == 160 and kept == given


@pytest.mark.slow
def test_tags_are_turned_on_and_off_and_then_saved(serve, visit):
    ROWS[["text"]].to_csv("rows.csv", index=False)
    page = visit(serve("rows.csv --tags --classes space,cooking"))
    ready(page)
    page.keyboard.type("1221")
    press(page, "Enter")
    page.keyboard.type("1a")
    page.fill("#reply", "None")
    page.keyboard.press("Enter")
    expect(page.locator("#advice")).to_contain_text("cannot be called 'None'")
    page.fill("#reply", "urgent")
    page.keyboard.press("Enter")
    expect(page.locator("#classes [aria-pressed=true]")).to_have_count(2)
    assert_accessible(page)
    press(page, "Enter")
    assert read()["label"].tolist() == ["(none)", "space;urgent"]
    press(page, "u", "undo")
    page.click("#classes [value=cooking]")
    press(page, "Enter")
    assert read()["label"].tolist() == ["(none)", "cooking;space;urgent"]
    with page.expect_download() as download:
        page.click("text=Predictions")
    assert {"p_space", "p_cooking"} < {*pd.read_csv(download.value.path())}


@pytest.mark.slow
def test_slips_of_one_screener_with_the_classes(serve, visit):
    write_search()
    server = serve(line := "search.csv --who Ann --report report.html")
    page = visit(server)
    ready(page)
    for gap in (120, 300):
        page.evaluate(TWO_TAPS, gap)
        ready(page)
    assert read()["abstract"].nunique() == 2
    page.keyboard.press("a")
    page.fill("#reply", "exlude")
    expect(page.locator("#advice")).to_contain_text("Did you mean “exclude”?")
    assert_accessible(page)
    press(page, "Enter")
    press(page, "u", "undo")
    expect(page.locator("#classes button")).to_have_text(["1include", "2exclude"])
    for name in ("exlude", "mabye", "spare"):
        page.keyboard.press("a")
        reply(page, name, "answer")
    go(page, "Answers")
    page.fill("#query", "spare")
    expect(page.locator("#entries li")).to_have_count(1)
    page.get_by_role("button", name="Change", exact=True).click()
    expect(page.locator("#card")).to_be_focused()
    press(page, "2")
    go(page, "Answers")
    expect(page.locator("#query")).to_have_value("spare")

    go(page, "Classes")
    click(page, "Remove exlude", "remove")
    expect(page.get_by_role("alert")).to_contain_text("merge the class")
    click(page, "Remove spare", "remove")
    click(page, "Merge exlude")
    reply(page, "excl", "rename")
    for old, new in (("mabye", "maybe"), ("include", "keep")):
        click(page, f"Rename {old}")
        reply(page, new, "rename")
    assert_accessible(page)
    assert set(read()["label"]) == {"keep", "exclude", "maybe"}
    stages = {"Sought for retrieval": 2, "Excluded": 2, "Marked maybe": 1, "Left unread": 3}
    assert stages.items() <= stop(server, signal.SIGHUP).items()

    page = visit(server := serve(line))
    expect(page.locator("#classes button")).to_have_text(["1keep", "2exclude", "4maybe"])
    expect(page.locator("#verdict")).to_contain_text("Found 2 in 5 labels, with 3 unread. Go on")
    with page.expect_download() as download:
        page.click("text=Predictions")
    predicted = pd.read_csv(download.value.path()).filter(like="p_")
    assert {*predicted} == {"p_keep", "p_exclude", "p_maybe"}
    for _ in range(3):
        press(page, "u", "undo")
    assert set(read()["label"]) == {"include", "exclude", "mabye", "exlude"}
    assert stop(server)["Marked exlude"] == 1


@pytest.mark.slow
def test_slips_between_two_people(serve, visit):
    write_search()
    server = serve(line := "search.csv --who Ann --double 1 --report report.html")
    ann = visit(server)
    held = shown(ann)
    server.kill()
    server.wait()
    ann = visit(server := serve(line))
    assert shown(ann) == held and json.loads(send(server, "api/name")[1]) == {"who": ""}
    for key in "1212":
        press(ann, key)
    expect(ann.locator("#card mark").first).to_be_visible()
    assert shown(visit(server, "ann")) not in {*read()["abstract"]}

    bo = visit(server, "Bo")
    with bo.expect_response("**/api/insight") as insight:
        press(bo, "2")
    assert shown(bo) in {*read()["abstract"]} and insight.value.json()["reasons"] == []
    expect(ann.locator('nav [href="#conflicts"]')).to_have_text("Conflicts 1")  # with no key
    for page in (ann, bo):
        go(page, "Conflicts")
        page.get_by_role("button", name="Review").click()
        expect(page.locator("#card")).to_be_focused()
    press(ann, "1")
    press(bo, "2")
    expect(bo.get_by_role("alert")).to_contain_text("Ann had just given")
    press(ann, "u", "undo")
    expect(ann.get_by_role("alert")).to_contain_text("Nothing was undone. Bo has since overruled")
    assert read()["label"][0] == "exclude" and read()["hbprior_who"][0] == "Ann | Bo | Ann | Bo"

    for _ in range(4):
        press(ann, "s", "skip")
    expect(ann.locator("#card")).to_contain_text(re.compile("skipped 4 rows.*to answer 3 rows"))
    press(ann, "-", "unskip")
    press(ann, "2")
    assert {"Ann": 6, "Bo": 2, "Records screened": 5}.items() <= stop(server).items()


@pytest.mark.slow
def test_slips_with_duplicates(serve, visit):
    """Two talks with one title are each in two databases, and a third work is misspelt in one."""
    talks = pd.DataFrame({"title": "Two talks", "abstract": ROWS["text"][:2], "doi": "10.1/a"})
    for name, title in (("a", "Otters"), ("b", "Oters")):
        pd.concat([talks, pd.DataFrame({"title": [title]})]).assign(journal=f"Base{name}").to_csv(
            f"{name}.csv", index=False
        )
    page = visit(server := serve("a.csv b.csv --who Ann --report report.html"))
    for _ in range(3):
        press(page, "1")
    go(page, "Duplicates")
    page.fill("#query", "baseb")
    records = page.locator("#entries .record")
    expect(records.locator(".abstract")).to_have_text([*ROWS["text"][:2]] * 2)
    assert_accessible(page)
    click(page, "Not a duplicate", "move")
    expect(records).to_have_count(3)
    press(page, "u", "undo")
    expect(records).to_have_count(4)
    assert read()["label"].tolist() == ["include"] * 6

    click(page, "Not a duplicate", "move")
    records.nth(1).get_by_role("button", name="Move to").click()
    page.locator("#options button", has_text=ROWS["text"][0]).click()
    expect(page.locator("#entries li")).to_have_count(2)
    expect(page.locator("#query")).to_have_value("baseb")
    go(page, "Label")
    assert shown(page) == ROWS["text"][1]
    press(page, "2")
    go(page, "Answers")
    page.locator("#entries li", has_text="Oters").get_by_role("button").click()
    click(page, "This is a duplicate of")
    reply(page, "otters", "move")
    assert stop(server)["Duplicates removed"] == 3

    talks[1:].assign(journal="Update").to_csv("0.csv", index=False)
    page = visit(server := serve("0.csv a.csv b.csv --who Ann --report report.html"))
    expect(page.locator("#card")).to_contain_text("No row is left")
    labels = read().groupby("abstract")["label"].agg(list)
    assert labels[ROWS["text"][:2]].tolist() == [["include"] * 2, ["exclude"] * 3]
    assert {"Sought for retrieval": 2, "Excluded": 1}.items() <= stop(server).items()
    assert re.search(r"0\.csv\D+1\D+1\D", Path("report.html").read_text())


@pytest.mark.slow
def test_slips_among_many_classes_and_in_a_long_text(serve, visit):
    names = [f"department-of-{word}" for word in ROWS["text"].str.split().explode().unique()[:23]]
    rows = simulated.documents("space", "cooking", per_topic=8)
    rows.assign(text=(rows["text"] + " ") * 40, label=rows["label"][:12])[["text", "label"]].to_csv(
        "rows.csv", index=False
    )
    page = visit(serve(f"rows.csv --classes {','.join(names)},space,cooking"), "Ann")
    buttons = page.locator("#classes button")
    expect(buttons).to_have_count(25)
    [topic] = rows["label"][rows["text"].map(shown(page).startswith)]
    assert buttons.first.get_attribute("value") == topic
    assert len({round(button.bounding_box()["height"]) for button in buttons.all()}) == 1
    buttons.first.focus()
    assert page.evaluate("scrollY == 0 && document.body.scrollHeight > innerHeight")
    assert_accessible(page)
    page.keyboard.type(".COOK")
    expect(page.locator("#classes button:visible")).to_have_count(1)
    press(page, "Enter")
    assert read()["label"].tolist() == ["cooking"]


def test_a_page_for_this_computer_takes_the_name_that_it_was_given():
    app = create_app(SimpleNamespace(), "secret", "Laptop").test_client()
    assert app.get("/secret/", headers={"Host": "laptop:80"}).status_code == 200
    assert app.get("/secret/", headers={"Host": "other:80"}).status_code == 403


def test_one_persons_refit_holds_up_nobody_else(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_search()
    rooms = []
    monkeypatch.setattr(server_module, "serve", lambda session, *_: rooms.append(Room(session, "")))
    run("label search.csv -o labels.csv --browser")
    [room], ann, bo = rooms, Visitor("1", "Ann"), Visitor("2", "Bo")
    first, second = (room.handle("look", person, {})["card"]["row"] for person in (ann, bo))
    has_begun, may_end, plan = Event(), Event(), Learner.plan

    def slowly(learner, *arguments):
        with learner._working:
            has_begun.set()
            assert may_end.wait(60)
            return plan(learner, *arguments)

    monkeypatch.setattr(Learner, "plan", slowly)
    with ThreadPoolExecutor(1) as pool:
        adding = pool.submit(room.handle, "answer", ann, {"row": first, "label": "maybe"})
        assert has_begun.wait(60) and room.handle("answers", bo, {})["total"] == 1
        assert room.handle("answer", bo, {"row": second, "label": "include"})["card"]
        assert not adding.done()
        may_end.set()
        assert adding.result()["read"] == 2
