"""These run only where llama.cpp was built for a GPU and finds one."""

import pytest

import tokenloom

GPUS = [device.name for device in tokenloom.list_devices() if device.kind == "gpu"]
pytestmark = pytest.mark.skipif(not GPUS, reason="no GPU")
COUNTING = {"prompt": "1, 2, 3, 4, 5,", "max_tokens": 12, "samplers": "greedy"}


def gpu_bytes(model):
    return sum(row.model for row in tokenloom.memory_use(model) if row.device in GPUS)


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
