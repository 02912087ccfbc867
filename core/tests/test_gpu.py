"""These run only where llama.cpp was built for a GPU and finds one."""

import os

import pytest

import tokenloom
from tokenloom.cli.main import main
from tokenloom_native import cpu_kernels

GPUS = [device.name for device in tokenloom.list_devices() if device.kind == "gpu"]
pytestmark = pytest.mark.skipif(not (GPUS or os.environ.get("TOKENLOOM_TEST_GPU")), reason="no GPU")
COUNTING = {"prompt": "1, 2, 3, 4, 5,", "max_tokens": 12, "samplers": "greedy"}


def gpu_bytes(model):
    return sum(row.model for row in tokenloom.memory_use(model) if row.device in GPUS)


def test_the_device_list_has_a_gpu_with_its_memory(capsys):
    assert main(["devices"]) == 0
    assert f"{GPUS[0]}: " in capsys.readouterr().out
    assert all(0 < each.free_bytes <= each.total_bytes for each in tokenloom.list_devices())


@pytest.mark.parametrize("n_gpu_layers", [0, 10, -1])
def test_a_grammar_with_drafts_gives_the_cpus_value(model_file, n_gpu_layers):
    prompt = (
        'Ada Byron is 36 years old and lives in London. As JSON: {"name": "Ada Byron", "age": 36}. Again:'
    )
    schema = {
        "properties": {"name": {"type": "string"}, "age": {"type": "integer"}},
        "required": ["name", "age"],
    }
    options = {"grammar": schema | {"type": "object"}, "drafter": "longest_match", "temperature": 0}
    with tokenloom.load(model_file, n_ctx=512, n_gpu_layers=n_gpu_layers) as model:
        result = model.generate(prompt, **options)
        kernels = model.backend.describe_kernels()
    assert result.value == {"name": "Ada Byron", "age": 36}
    assert result.stats.accepted > 0 and result.stats.forced > 0
    assert kernels.startswith("tokenloom's" if n_gpu_layers == 0 and cpu_kernels() else "ggml")


def test_offloading_moves_the_weights_and_keeps_the_text(model_file):
    placements = [
        {"devices": ()},
        {"n_gpu_layers": 10},
        {"n_gpu_layers": 20, "devices": GPUS[0], "split_mode": "none"},
        {},
    ]
    held = []
    for placement in placements:
        with tokenloom.load(model_file, **placement) as model:
            assert model.generate(**COUNTING).text == " 6, 7, 8, 9,"
            held.append(gpu_bytes(model))
    assert 0 == held[0] < held[1] < held[2] < held[3]
    with tokenloom.load(model_file, override_tensor="ffn_=CPU") as model:
        assert gpu_bytes(model) < held[3] / 2


@pytest.mark.parametrize(("room", "all_layers"), [(350, True), (200, False)])
def test_fitting_gives_up_context_before_layers(model_file, room, all_layers):
    options = {"devices": GPUS[0], "fit_min_ctx": 1024}
    free = tokenloom.memory_use(model_file, devices=GPUS[0])[0].free >> 20
    fitted = tokenloom.fit(model_file, fit_margin=free - room, **options)
    assert fitted.status == "fits"
    assert 1024 <= fitted.n_ctx < 8192
    assert (fitted.n_gpu_layers == -1) == all_layers
    with tokenloom.load(model_file, devices=GPUS[0], **fitted.options) as model:
        assert 0.8 * room < tokenloom.memory_use(model)[0].total >> 20 <= room
        assert model.generate(**COUNTING).text == " 6, 7, 8, 9,"
