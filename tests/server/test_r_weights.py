"""Whether the weights that R names are the server's, by what R answers about its own files."""

import pytest

from ltxchain.base.errors import InputError, collect_warnings
from ltxchain.checkpoint.named_weights import digest_of
from ltxchain.options import Options
from ltxchain.server.r_weights import NamedWeights


@pytest.fixture
def ours(tmp_path):
    path = tmp_path / "run-1" / "style.safetensors"
    path.parent.mkdir()
    path.write_bytes(b"the server's")
    return str(path)


def compared(name, ours, theirs, answers):
    """The questions that are left, and the warnings."""
    weights = NamedWeights(Options.parse(**{name: ours}), answers)
    heard = []
    with collect_warnings(heard):
        weights.compare(name, theirs, is_in_script=True)
    return weights.questions, heard


@pytest.mark.parametrize("name", ["model", "lora", "ic_lora"])
def test_content_decides_where_both_have_the_file(name, ours):
    theirs = "/films/style.safetensors"
    assert compared(name, ours, theirs, {}) == ({theirs: True}, [])
    assert compared(name, ours, theirs, {theirs: True}) == ({theirs: True}, [])
    assert compared(name, ours, theirs, {theirs: digest_of(ours, name)}) == ({}, [])
    with pytest.raises(InputError, match="another of that name"):
        compared(name, ours, theirs, {theirs: "0" * 64})


@pytest.mark.filterwarnings("ignore:.*by its name alone")
def test_a_name_alone_is_warned_of_unless_the_servers_path_ends_in_it(ours):
    for theirs in ours, "style.safetensors", "run-1/style.safetensors":
        assert compared("lora", ours, theirs, {theirs: False}) == ({}, [])
    theirs = ours.replace("run-1", "run-2")
    assert "by its name alone" in compared("lora", ours, theirs, {theirs: False})[1][0]
    assert "by its name alone" in compared("lora", "owner/repo/style.safetensors", theirs, {})[1][0]


def test_a_model_at_the_servers_own_path_is_not_read(ours):
    assert compared("model", ours, ours, {}) == ({}, [])
