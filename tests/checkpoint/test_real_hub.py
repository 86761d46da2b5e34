"""A small public model from the real hub, through the code that fetches LTX. Skipped without a connection."""

import json

import huggingface_hub
import pytest
import torch
from huggingface_hub import constants, errors
from safetensors.torch import load_file

from ltxchain.checkpoint.formats.tensor_file import TensorFile
from ltxchain.checkpoint.sources.hub import HubFile

REPO = "sentence-transformers/all-MiniLM-L6-v2"
WEIGHTS = HubFile(REPO, "model.safetensors")  # 91 MB
TABLE = "embeddings.word_embeddings.weight"


@pytest.fixture
def size(tmp_path, monkeypatch):
    """Of the weights, as the hub's own library is told it."""
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    try:
        return huggingface_hub.get_hf_file_metadata(huggingface_hub.hf_hub_url(REPO, WEIGHTS.name), timeout=30).size
    except errors.HTTPError as error:
        pytest.skip(f"the hub is out of reach: {error}")


@pytest.mark.slow
def test_a_real_model_is_read_interrupted_resumed_and_known_to_the_hubs_tools(size):
    config = json.loads(HubFile(REPO, "config.json").download().read_bytes())
    assert not HubFile(REPO, "model.safetensors.index.json").exists()
    file = TensorFile(WEIGHTS, "model")
    assert file.stored[TABLE].shape == (config["vocab_size"], config["hidden_size"]) == (30522, 384)

    def interrupt(_):
        if WEIGHTS.partial_bytes() > size // 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        file.fetch(interrupt)
    kept, advances = WEIGHTS.partial_bytes(), []
    file.fetch(advances.append)
    assert size // 2 < kept < size == kept + sum(advances)
    assert torch.equal(file.stored[TABLE].read(), load_file(file.path)[TABLE])

    assert huggingface_hub.hf_hub_download(REPO, WEIGHTS.name, local_files_only=True) == str(file.path)
    (repo,) = huggingface_hub.scan_cache_dir(constants.HF_HUB_CACHE).repos
    assert {cached.file_name for cached in repo.refs["main"].files} == {"config.json", WEIGHTS.name}
