"""The page in Chromium, on a real studio and a real server."""

import base64
import os
import re
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from ltxchain import Track
from ltxchain.media.frames import read_frames
from ltxchain.media.sound import read_sound
from ltxchain.media.video import shown_size
from tests.support import songs
from tests.support.media_files import flat, tone, write_image, write_sound
from tests.support.outputs import BLUE, GREEN, RED
from tests.support.servers import PATIENCE, until
from tests.support.studios import SCRIPT

pytestmark = pytest.mark.slow

CHROMIUM = Path(os.environ.get("LTXCHAIN_CHROMIUM", "/usr/bin/chromium"))
AXE = Path(__file__).parents[2] / "node_modules/axe-core/axe.min.js"
YELLOW = "a yellow ball on a black background"
ENDLESS = (
    f'\n[[shot]]\nprompt = "{YELLOW}"\nseconds = 3000\njoin = "cut"\n'  # so that a render lasts until it is cancelled
)


@pytest.fixture(scope="module")
def browser():
    if not (CHROMIUM.exists() and AXE.exists()) and not os.environ.get("LTXCHAIN_REQUIRE_BROWSER"):
        pytest.skip(f"needs {CHROMIUM}, and `npm ci`")
    expect.set_options(timeout=1000 * PATIENCE)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=CHROMIUM) as browser:
        yield browser


@pytest.fixture
def page(browser):
    """No script may fail, and nothing may go against the content security policy."""
    faults = []
    with browser.new_context(viewport={"width": 1280, "height": 1100}) as context:
        context.set_default_timeout(1000 * PATIENCE)
        context.on("weberror", lambda error: faults.append(error.error))
        context.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        yield context.new_page()
    assert faults == []


@pytest.fixture
def studio(open_studio, page):
    studio = open_studio()
    page.goto(studio.address)
    return studio


@pytest.fixture
def rendered(open_studio, page):
    studio = open_studio()
    studio.render()
    page.goto(studio.address)
    expect(page.locator("#price")).to_have_text("The film is up to date")
    return studio


def card(page, number):
    return page.locator(f'#cards > [aria-label="Shot {number}"]')


def prompt(page, number):
    return card(page, number).get_by_label("Prompt")


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def saved(page):
    expect(page.locator("#saved")).to_have_text("Saved")


def priced(page, words):
    saved(page)
    expect(page.locator('#price[aria-busy="false"]')).to_have_text(words)


def expect_states(page, *states):
    expect(page.locator("#cards .poster .chip")).to_have_text(list(states))


def expect_names(page, *names):
    expect(page.locator(".stretch")).to_have_text([f"{number}\u2002{name}" for number, name in enumerate(names, 1)])


def drop(target, path):
    data = [path.name, base64.b64encode(path.read_bytes()).decode()]
    transfer = target.page.evaluate_handle(
        """([name, bytes]) => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([Uint8Array.from(atob(bytes), (letter) => letter.charCodeAt(0))], name));
            return transfer;
        }""",
        data,
    )
    target.dispatch_event("drop", {"dataTransfer": transfer})


def sweep(page, start, end, height):
    """Across the strip, in shares of its sides."""
    box = page.locator("#strip").bounding_box()
    page.mouse.move(box["x"] + start * box["width"], y := box["y"] + height * box["height"])
    page.mouse.down()
    page.mouse.move(box["x"] + end * box["width"], y, steps=2)
    page.mouse.up()


def playing(page):
    return page.locator("#video").get_attribute("src")


def expect_no_serious_fault(page):
    page.evaluate(f"window.axe || void (() => {{ {AXE.read_text()} \n}}).call(window)")
    found = page.evaluate("axe.run({resultTypes: ['violations']})")["violations"]
    assert [(each["id"], each["nodes"][0]["html"]) for each in found if each["impact"] in ("serious", "critical")] == []
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_the_page_and_a_text_editor_share_the_script(studio, page):
    assert page.url == studio.url
    words = '<img src=x onerror="alert(1)"> & "quotes"'
    prompt(page, 1).fill(words)
    saved(page)
    assert studio.script.read_text() == SCRIPT.replace(f'"{RED}"', '"' + words.replace('"', '\\"') + '"')
    press(page, "Undo")
    expect(prompt(page, 1)).to_have_value(RED)
    assert studio.script.read_text() == SCRIPT

    studio.script.write_text(edited := SCRIPT.replace('"green"', "'<b>lime</b>'"))
    expect_names(page, "red", "<b>lime</b>", "blue")
    prompt(page, 3).fill("Gulls")
    saved(page)
    studio.script.write_text(edited.replace(RED, "Fog"))  # from a copy that it read before that
    press(page, "Keep both")
    expect(prompt(page, 3)).to_have_value("Gulls")
    assert studio.script.read_text() == edited.replace(RED, "Fog").replace(BLUE, "Gulls")

    studio.script.chmod(0o444)
    prompt(page, 2).fill("Terns")
    expect(page.locator(".notice")).to_contain_text(re.compile("read-only.*You wrote “Terns”", re.DOTALL))
    studio.script.chmod(0o644)
    press(page, "Use mine")
    saved(page)
    assert studio.saved["shot"][1]["prompt"] == "Terns"

    studio.script.write_text(studio.script.read_text() + "[[shot")
    expect(page.locator(".notice")).to_contain_text("not valid TOML")
    expect(page.locator("#final")).to_be_disabled()


def test_a_second_tab_a_restart_and_a_reload_lose_nothing(rendered, page):
    studio, film = rendered, playing(page)
    other = page.context.new_page()
    other.goto(studio.url)
    prompt(other, 3).fill("Gulls")
    expect(prompt(page, 3)).to_have_value("Gulls")
    other.close()

    studio.stop()
    expect(page.locator(".notice")).to_contain_text("cannot be reached")
    prompt(page, 1).fill("Fog")
    prompt(page, 2).fill("Mine")
    studio.script.write_text(studio.script.read_text().replace(GREEN, "Theirs"))
    page.route("**/api/edits*", lambda route: route.abort())
    studio.start()
    page.on("dialog", lambda dialog: dialog.accept())
    page.reload()
    page.unroute("**/api/edits*")

    expect(page.locator(".notice")).to_contain_text("It now says “Theirs”")
    page.reload()
    expect(page.locator(".notice")).to_contain_text("You wrote “Mine”")
    assert [shot["prompt"] for shot in studio.saved["shot"]] == ["Fog", "Theirs", "Gulls"]
    press(page, "Use mine")
    expect(prompt(page, 2)).to_have_value("Mine")
    assert playing(page) == film
    for _ in range(4):
        press(page, "Undo")
    expect(page.locator("#freshness")).to_have_text("Final")
    assert studio.script.read_text() == SCRIPT

    page.route("**/api/edits*", lambda route: route.abort())
    prompt(page, 1).fill("Words that wait")
    expect(page.locator("#freshness")).to_have_text("Out of date")


def test_a_tab_sends_nothing_to_another_script_that_has_taken_its_port(studio, page, tmp_path):
    own = studio.script
    press(page, "The film's settings")
    studio.stop()
    page.get_by_label("Style").fill("noir")
    studio.script = tmp_path / "other.toml"
    studio.script.write_text(SCRIPT)
    studio.start()
    page.evaluate("token => localStorage.setItem('token', token)", studio.token)  # as that script's tab does
    with page.expect_response("**/api/edits*") as answer:
        expect(page.locator("#locked")).to_be_visible()
    assert (answer.value.status, studio.script.read_text()) == (401, SCRIPT)

    studio.stop()
    studio.script = own
    studio.start()
    saved(page)
    expect(page.locator("#room")).to_be_visible()
    assert studio.saved["style"] == "noir"


def test_shots_are_rearranged_and_keep_their_takes(rendered, page):
    expect_states(page, "Final", "Final", "Final")
    until(lambda: card(page, 2).locator(".poster img").evaluate("image => image.naturalWidth") == 64)
    card(page, 1).locator(".grip").drag_to(card(page, 3))
    expect_names(page, "green", "blue", "red")
    card(page, 2).locator(".grip").press("ArrowLeft")
    expect_names(page, "blue", "green", "red")
    expect(card(page, 1).locator(".grip")).to_be_focused()
    priced(page, "No new shots to render")
    assert [(shot["seed"], shot["extent"]) for shot in rendered.saved["shot"]] == [(n, "6+12+6") for n in (2, 1, 0)]
    assert '# The opening.\n[[shot]]\nname = "red"' in rendered.script.read_text()

    press(card(page, 2), "Duplicate")
    expect_names(page, "blue", "green", "green 2", "red")
    press(card(page, 4), "Insert a shot after this")
    expect(prompt(page, 5)).to_be_focused()
    page.keyboard.type("Gulls")
    prompt(page, 1).fill("Fog")
    priced(page, "3 of 5 shots to render")
    expect_states(page, "Changed since", "Final", "Not rendered", "Final", "Not rendered")
    press(card(page, 1), "Delete")
    expect_names(page, "green", "green 2", "red", "Gulls")


def test_mistakes_show_at_their_fields_and_files_can_be_dropped(studio, page, tmp_path):
    length = card(page, 2).get_by_label("Length in seconds")
    length.fill("soon")
    expect(length).to_have_accessible_description(re.compile("^Seconds must be a time"))
    priced(page, "1 mistake to mend")
    length.fill("1.50")
    expect(length).not_to_have_attribute("aria-invalid", "true")
    expect(length).to_have_value("1.50")

    page.get_by_label("A new member's name").fill("mara")
    press(page, "Add a member")
    member = page.get_by_role("listitem", name="@mara")
    expect(member.get_by_label("Look")).to_be_focused()  # or the next words could land there
    prompt(page, 1).fill("@marra runs")
    expect(prompt(page, 1)).to_have_accessible_description(re.compile("did you mean '@mara'"))
    prompt(page, 1).fill("@mara runs")
    expect(card(page, 1).locator(".attachments")).to_have_text("@mara")

    picture = write_image(tmp_path / "face.png", flat((200, 30, 30)))
    sound = write_sound(tmp_path / "line.wav", tone(300, 1))
    for target in (card(page, 2), member):
        for file in (picture, sound):
            drop(target, file)
            expect(target.locator(".attachments")).to_contain_text(file.name)
    track = Track.read(studio.script)
    kept = tmp_path / "media/face.png", tmp_path / "media/line.wav"
    assert (track.shots[1].image, track.shots[1].audio) == (*track.cast[0].images, track.cast[0].voice) == kept
    drop(member, studio.script)
    expect(page.locator(".notice")).to_contain_text("'film.toml' is not a picture")

    length.fill("0")
    expect(length).to_have_attribute("aria-invalid", "true")
    expect_no_serious_fault(page)
    press(page, "The film's settings")
    page.get_by_label("Size").fill("63x64")
    expect(page.get_by_label("Size")).to_have_accessible_description(re.compile("even on both sides"))
    expect_no_serious_fault(page)


def test_the_price_follows_each_edit_and_the_film_is_renders(open_studio, page, demo, two_steps, tmp_path):
    studio = open_studio(work="priced")
    page.goto(studio.address)
    priced(page, "3 shots to render")
    page.click("#draft")
    expect(page.locator("#freshness")).to_have_text("Draft")
    expect(page.locator("#costs .why")).to_have_text(["Refines the draft"] * 3)
    expect_states(page, "Draft", "Draft", "Draft")
    page.click("#final")
    priced(page, "The film is up to date")

    prompt(page, 2).fill(YELLOW)
    priced(page, "1 of 3 shots to render")
    assert "no new chunks" not in page.locator("#draft").inner_text()
    expect(page.locator("#costs li")).to_have_text([re.compile(r"^2green(1 chunk|\d+ s|\d+ min)New prompt$")])
    page.click("#final")
    expect(page.locator("#freshness")).to_have_text("Final")
    shown = tmp_path / "shown.mp4"
    shown.write_bytes(page.request.get(studio.url + playing(page)[1:]).body())
    own = demo.render(studio.script, tmp_path / "own.mp4", progress=False).path
    assert np.array_equal(read_frames(shown), read_frames(own))
    assert np.array_equal(*(np.concatenate(list(read_sound(path, 48_000)), axis=1) for path in (shown, own)))


def test_previews_arrive_the_last_film_stays_and_a_job_is_cancelled(rendered, page):
    film = playing(page)
    rendered.script.write_text(SCRIPT.replace(RED, "a green ball on a white background") + ENDLESS)
    expect(page.locator("#freshness")).to_have_text("Out of date")
    assert playing(page) == film
    page.click("#final")
    expect(page.locator("#video")).not_to_have_attribute("src", film)
    expect(card(page, 4).locator(".poster .chip")).to_have_text("Rendering")
    until(lambda: card(page, 4).locator("progress").evaluate("bar => bar.value") > 0)
    page.click("#draft")
    jobs = page.locator("#queue li")
    expect(jobs).to_have_text([re.compile("^Final.*shot 4"), re.compile("^Draft.*Next in the queue")])
    expect(jobs.first).to_contain_text("left")
    expect(page.locator("#costs li").last).to_contain_text(re.compile(r"\d+ (s|min)"))
    for left in (1, 0):
        press(jobs.last, "Cancel")
        expect(jobs).to_have_count(left)

    expect(page.locator("#freshness")).to_have_text("Out of date")
    note = "video => video.addEventListener('loadstart', () => (window.played ??= []).push(video.getAttribute('src')))"
    page.locator("#video").evaluate(note)  # The old film is there for only a second, which looking could miss.
    press(page, "Play")
    until(lambda: film in page.evaluate("window.played ?? []"))  # from the new preview on into the old film


def test_the_strip_moves_a_cut_and_retakes_a_range(rendered, page):
    inked = "canvas => canvas.getContext('2d').getImageData(0, 16, canvas.width, 1).data.some(Boolean)"
    until(lambda: page.locator("#waveform").evaluate(inked))
    sweep(page, 12 / 36, 15 / 36, 0.2)
    cut = page.get_by_role("slider", name="Cut before shot 2")
    expect(cut).to_have_attribute("aria-valuenow", "15")
    cut.press("ArrowRight")
    expect(cut).to_have_attribute("aria-valuenow", "16")
    priced(page, "No new shots to render")
    assert [shot.frames for shot in Track.read(rendered.script).shots] == [16, 8, 12]

    for only in ("picture", "sound", "both"):
        sweep(page, 27 / 36, 33 / 36, 0.8)
        press(page, f"Retake {only}")
        expect(page.locator("#range")).to_be_hidden()
    retakes = Track.read(rendered.script).retakes
    assert [(each.start, each.end, each.only) for each in retakes] == [
        (27, 33, only) for only in ("picture", "sound", None)
    ]
    expect(page.locator("#costs .why")).to_have_text(["New retake"])
    page.get_by_role("button", name="Remove: Retake of the picture").click()
    expect(page.locator("#marks .tool")).to_have_count(2)


def test_a_health_warning_is_marked_and_selects_its_range(open_studio, page):
    # The second retake has the shot's own prompt, and leaves the picture as white as the first has made it.
    whitened = f'[[retake]]\nstart = 1\nend = 2\nprompt = "{BLUE}"\n[[retake]]\nstart = 1\nend = 2\nonly = "sound"\n'
    studio = open_studio(
        f'size = "64x64"\nwindow = 25\noverlap = 9\n[[shot]]\nprompt = "{RED}"\nseconds = 2\n{whitened}'
    )
    studio.render()
    assert studio.state["reel"]["faults"]
    page.goto(studio.address)
    page.get_by_role("button", name=re.compile("The picture has drifted")).first.click()
    expect(page.locator(".mark.fault").first).to_be_visible()
    expect(page.locator("#range")).to_be_visible()


def test_takes_play_in_step_and_a_click_chooses_one(rendered, page):
    press(card(page, 2), "Takes")
    page.get_by_label("As drafts").uncheck()
    expect(page.get_by_role("dialog").get_by_role("status")).to_contain_text("Each new take")
    press(page, "Render 3 takes")
    takes = page.locator(".takes button")
    expect(takes).to_have_text(["Seed 1 · in the film", "Seed 3", "Seed 4", "Seed 5"])
    times = "videos => videos.map((video) => video.currentTime)"
    until(lambda: min(now := page.locator(".takes video").evaluate_all(times)) > 0.2 and max(now) - min(now) < 0.1)
    press(page.get_by_role("dialog"), "Pause")
    expect_no_serious_fault(page)
    takes.nth(2).click()
    expect(takes.nth(2)).to_have_attribute("aria-pressed", "true")
    assert rendered.saved["shot"][1]["seed"] == 4
    priced(page, "No new shots to render")
    expect(takes.filter(has_text="out of date")).to_have_count(0)
    rendered.save('style = "noir"\n' + rendered.script.read_text())
    expect(takes.filter(has_text="out of date")).to_have_count(4)


def test_a_delivery_is_written_beside_the_script_and_replaces_no_other_file(rendered, page, tmp_path):
    (tmp_path / "film.mov").write_text("someone else's")
    press(page, "Deliver")
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Decoder").select_option("diffusion")
    expect(dialog.get_by_role("button", name="Deliver")).to_be_disabled()
    dialog.get_by_label("Decoder").select_option("")
    dialog.get_by_label(".mov").check()
    dialog.get_by_label("Size").select_option("2")
    dialog.get_by_label("Also a clip").check()
    expect(dialog.get_by_role("status")).to_contain_text("128\N{MULTIPLICATION SIGN}128")
    press(dialog, "Deliver")
    with page.expect_download() as download:
        dialog.get_by_role("link", name="film-2.mov").click()
    assert download.value.path().read_bytes() == (tmp_path / "film-2.mov").read_bytes()
    assert shown_size(tmp_path / "film-2.mov") == (128, 128)
    assert (tmp_path / "film.mov").read_text() == "someone else's"
    clips = {path.name for path in (tmp_path / "film-clips").glob("[!.]*")}
    assert clips == {"001-red.mov", "002-green.mov", "003-blue.mov", "sound.wav", "timeline.otio"}
    expect(dialog.get_by_text("Out of date")).to_have_count(0)
    rendered.save(SCRIPT.replace(RED, "Fog"))
    expect(dialog.get_by_text("Out of date")).to_be_visible()
    expect_no_serious_fault(page)


def test_a_film_starts_from_a_prompt_an_example_or_a_song(open_studio, page, tmp_path):
    studio = open_studio(None)
    page.goto(studio.url)
    expect(page.locator("#locked")).to_be_visible()
    page.goto(studio.address)
    expect(page.locator("#welcome")).to_contain_text("one bouncing ball")
    expect_no_serious_fault(page)
    page.get_by_label("What is seen and heard in the first shot?").fill(BLUE)
    press(page, "Start")
    expect(prompt(page, 1)).to_have_value(BLUE)

    studio.script.unlink()
    press(page, "Open the example")
    expect(prompt(page, 2)).to_be_visible()

    studio.script.unlink()
    expect(page.locator("#from-song")).to_be_visible()
    speech, _ = songs.speech([[4], [4], [4]], [1, 1, 1])
    drop(page.locator("#from-song"), write_sound(tmp_path / "words.wav", speech, songs.RATE))
    expect(page.locator("#room")).to_be_visible()
    assert Track.read(studio.script).audio == tmp_path / "media/words.wav"


def test_the_room_holds_in_both_themes_and_on_a_phone(rendered, page):
    prompt(page, 2).fill("Fog")
    priced(page, "1 of 3 shots to render")
    expect_no_serious_fault(page)
    press(page, "Switch between light and dark")
    page.set_viewport_size({"width": 340, "height": 700})
    card(page, 3).scroll_into_view_if_needed()
    expect(page.locator("#price")).to_be_in_viewport()
    press(page, "Show the price by shot")
    expect(page.locator("#costs li")).to_be_in_viewport()
    expect_no_serious_fault(page)
