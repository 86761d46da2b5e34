"""What a plan says of each shot."""

import json

import pytest

import ltxchain
from ltxchain import Track
from ltxchain.pipeline import forecast
from tests.support.outputs import BLUE, GREEN, RED, SMALL

pytestmark = [pytest.mark.usefixtures("two_steps"), pytest.mark.filterwarnings("ignore:The picture")]

A, B, C = (
    {"name": name, "prompt": prompt, "frames": 17, "join": "cut"}
    for name, prompt in zip("abc", (RED, GREEN, BLUE), strict=True)
)


@pytest.mark.slow
def test_a_shot_goes_from_not_rendered_to_draft_to_final_to_changed(demo, tmp_path):
    output = tmp_path / "film.mkv"

    def states(*shots, **asked):
        return [shot["state"] for shot in demo.plan(Track(shots=shots, **SMALL), output=output, **asked).shots]

    assert states(A, B) == ["not rendered"] * 2
    demo.render(Track(shots=[A, B], **SMALL), output, draft=True, progress=False)
    demo.render(Track(shots=[A, B], **SMALL), output, shots="a", progress=False)
    assert states(A, B) == states(A, B, draft=True) == ["final", "draft"]
    assert states(A, B, shots="b") == [None, "draft"]
    title = {"title": "The End", "frames": 9}
    assert states(A | {"seed": 7}, B, C, title) == ["changed", "draft", "not rendered", "final"]


def test_the_shots_times_add_up_to_the_denoising(demo, monkeypatch):
    track = Track(shots=[A, B | {"frames": 57}], **SMALL)
    monkeypatch.setattr(forecast, "load_rates", lambda _: {})
    assert [shot["seconds"] for shot in demo.plan(track).shots] == [None, None]
    monkeypatch.setattr(forecast, "load_rates", lambda _: {"fp32": 1e12, "bf16": 1e12})
    plan = demo.plan(track)
    short, long = (shot["seconds"] for shot in json.loads(json.dumps(plan.to_dict()))["shots"])
    decode = next(phase["teraflops"] for phase in plan.phases if phase["name"] == "decode")
    assert 0 < 2 * short < long and short + long + decode == pytest.approx(plan.expected_seconds)


@pytest.mark.slow
def test_a_plan_warns_before_a_trim_replaces_a_take_and_pin_saves_it(demo, tmp_path):
    script, work = tmp_path / "film.json", tmp_path / "w"
    script.write_text(json.dumps({"shots": [A | {"frames": 25}, B], **SMALL}))
    demo.render(script, tmp_path / "film.mkv", work=work, progress=False)
    script.write_text(json.dumps({"shots": [A, B | {"prompt": BLUE, "frames": 9}], **SMALL}))

    plan = demo.plan(script, work=work)
    (notice,) = (notice for notice in plan.notices if "approved take" in notice)
    assert "1 shot(s)" in notice and "shot 1 ('a')" in notice and f"ltxchain pin {script} --work {work}" in notice
    assert [shot["why"] for shot in plan.shots] == ["its cuts moved, and its take is not pinned", "new prompt"]

    ltxchain.pin(script, work=work)
    plan = demo.plan(script, work=work)
    assert [shot["state"] for shot in plan.shots] == ["final", "changed"] and "pin" not in "".join(plan.notices)
