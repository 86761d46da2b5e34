"""The model and the LoRAs that a script names, against those that are given and those that are loaded."""

import shutil

import pytest

import ltxchain
from ltxchain.checkpoint.families import LTX_2_3
from ltxchain.checkpoint.formats.tensor_file import TensorFile
from ltxchain.checkpoint.locations import DEMO_IC_LORA
from ltxchain.checkpoint.script_weights import refuse_other_weights
from ltxchain.options import Options
from tests.support.checkpoints import DEMO

LORA = str(DEMO_IC_LORA)


def test_what_is_given_wins_over_the_scripts_and_the_first_script_over_the_rest():
    scripts = [{"model": "ltx-2.5", "lora": (("a", 1.0),)}, {"model": "ltx-2.3-dev", "ic_lora": ("b", 0.5)}]
    taken = Options.parse(model=None).for_scripts(scripts)
    assert (taken.model, taken.lora, taken.ic_lora) == ("ltx-2.5", (("a", 1.0),), ("b", 0.5))
    refuse_other_weights(taken, scripts[0])
    with pytest.raises(ltxchain.InputError, match=r"model is 'ltx-2.3-dev', and the one that is loaded is 'ltx-2.5'"):
        refuse_other_weights(taken, scripts[1])

    flagged = Options.parse(model="ltx-2.3").for_scripts(scripts)
    assert flagged.model == "ltx-2.3"
    refuse_other_weights(flagged, scripts[0])


@pytest.mark.parametrize(
    ("loaded", "named", "problem"),
    [
        ({"model": "demo"}, {"model": "ltx-2.5"}, "model is 'ltx-2.5', and the one that is loaded is 'demo'"),
        ({}, {"lora": ((LORA, 1.0),)}, "lora is .*, and the one that is loaded is none"),
        ({"lora": LORA}, {"lora": ((LORA, 0.5),)}, r"lora is .* at 0.5, and the one that is loaded is '.*'\."),
        ({"ic_lora": str(DEMO)}, {"ic_lora": ("demo", 1.0)}, "ic_lora is 'demo', and the one that is loaded is '"),
    ],
)
def test_a_pipeline_with_other_weights_refuses_and_names_both(loaded, named, problem):
    with pytest.raises(ltxchain.InputError, match=problem) as refusal:
        refuse_other_weights(Options.parse(**loaded), named)
    assert [refusal.value.argument] == list(named)


def test_a_copy_or_another_name_is_the_same_model(tmp_path):
    copy = shutil.copy(DEMO, tmp_path / LTX_2_3.model.name)
    refuse_other_weights(Options.parse(model=copy), {"model": "demo"})
    refuse_other_weights(Options.parse(model=copy), {"model": "ltx-2.3"})
    refuse_other_weights(Options.parse(model="Lightricks/LTX-2.3"), {"model": "ltx-2.3"})
    refuse_other_weights(Options.parse(model="demo", ic_lora=LORA), {"ic_lora": ("demo", 1.0)})


def test_a_copy_with_one_other_byte_is_another_file(tmp_path):
    content = bytearray(DEMO.read_bytes())
    file = TensorFile(DEMO, "model")
    largest = max(file.stored.values(), key=lambda stored: stored.nbytes)
    content[file.data_start + largest.offset] ^= 1
    (damaged := tmp_path / "model.safetensors").write_bytes(content)
    assert TensorFile(damaged, "model").fingerprint == file.fingerprint
    with pytest.raises(ltxchain.InputError, match="the one that is loaded"):
        refuse_other_weights(Options.parse(model=damaged), {"model": "demo"})
