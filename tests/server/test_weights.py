"""Whether the weights that a client names are the server's."""

import pytest

from ltxchain.base.errors import InputError
from ltxchain.checkpoint.named_weights import digest_of
from ltxchain.options import Options
from ltxchain.server.weights import refuse_other, stamps_of


@pytest.mark.parametrize("name", ["model", "lora", "ic_lora", "video_vae"])
def test_content_decides_where_the_client_has_the_file_and_otherwise_its_name(tmp_path, name):
    for file, content in ("own", b"1"), ("copy", b"1"), ("other", b"2"):
        (tmp_path / file).write_bytes(content)
    options = Options.parse(**{name: tmp_path / "own"})
    same, other = (digest_of(str(tmp_path / file), name) for file in ("copy", "other"))
    refuse_other(options, name, "/far/renamed", {"/far/renamed": same}, is_in_script=True)
    refuse_other(options, name, "/far/own", {}, is_in_script=True)
    with pytest.raises(InputError, match="is 'own', and the server's is another of that name"):
        refuse_other(options, name, "/far/own", {"/far/own": other}, is_in_script=True)
    with pytest.raises(InputError, match="is 'renamed', and the server's is 'own'"):
        refuse_other(options, name, "/far/renamed", {}, is_in_script=True)


def test_names_on_the_hub_and_strengths_must_agree_whole():
    options = Options.parse(lora="ann/style/lora.safetensors")
    refuse_other(options, "lora", "ann/style/lora.safetensors", {}, is_in_script=False)
    for other in "bob/style/lora.safetensors", "ann/style/lora.safetensors:0.5", ["a", 10**400], []:
        with pytest.raises(InputError):
            refuse_other(options, "lora", other, {}, is_in_script=False)


def test_only_weights_count_as_a_change(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = Options.parse(model="demo", text_encoder="gemma")
    for folder, is_change in ("demo", False), ("gemma", True):
        (tmp_path / folder).mkdir()
        before = stamps_of(options)
        (tmp_path / folder / "new").touch()
        assert (stamps_of(options) != before) == is_change
