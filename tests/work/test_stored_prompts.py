"""A process remembers which stored prompts it has found whole."""

import pytest

from ltxchain import LtxchainError, LtxchainWarning
from tests.support.outputs import RED, SMALL, reused

pytestmark = pytest.mark.usefixtures("two_steps")


def test_a_later_price_reads_no_prompt_and_damage_that_changes_no_stamp_is_mended(demo, tmp_path, monkeypatch):
    monkeypatch.setattr("ltxchain.work.store.stamp_of", lambda _: 0)
    film = {**SMALL, "frames": 9, "output": tmp_path / "a.mkv", "work": tmp_path / "work"}
    demo.txt2vid(RED, **film)
    [prompt] = (path for path in film["work"].glob("*.safetensors") if b"ltxchain-embeddings" in path.read_bytes())
    prompt.write_bytes(prompt.read_bytes()[:-1])
    assert demo.plan(prompt=RED, **film).shots[0]["state"] == "final"

    with pytest.raises(LtxchainError, match=r"lost or damaged during the render\. Run it again"):
        demo.txt2vid(RED, **film, seed=1)
    with pytest.warns(LtxchainWarning, match="damaged"):
        assert not any(reused(demo.txt2vid(RED, **film, seed=1)))
