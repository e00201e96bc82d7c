import pytest
from support import gpus as smi

from benchgrid.hardware import gpus

A100 = gpus.Gpu("0", smi.A100, "NVIDIA A100-SXM4-40GB", "550.54.15", 8.0)


@pytest.mark.parametrize(
    ("visible", "expected"),
    [
        (None, [smi.A100, *smi.MIG]),
        ("", []),
        ("-1", []),
        ("1,0", [*smi.MIG, smi.A100]),
        ("0,7,1", [smi.A100]),
        (smi.MIG[1], smi.MIG[1:]),
        ("GPU-1111", [smi.A100]),
    ],
)
def test_an_outer_choice_of_devices_is_respected(visible, expected):
    assert [gpu.uuid for gpu in gpus.find(smi.answer, visible)] == expected


@pytest.mark.parametrize(
    ("model", "fitting", "others"),
    [
        (
            "NVIDIA A100-SXM4-80GB",
            ["a100", "a100-sxm4", "a100-80gb"],
            ["a10", "h100", "00", "80gb-a100", "a100-40gb"],
        ),
        ("NVIDIA GeForce RTX 3080 Ti", ["rtx3080", "rtx-3080-ti", "3080ti"], ["rtx308", "rtx3090"]),
        ("NVIDIA A10G", ["a10g"], ["a10"]),
        ("NVIDIA L40S", ["l40s"], ["l40", "l4"]),
        ("NVIDIA GH200 480GB", ["gh200"], ["h200"]),
    ],
)
def test_a_model_is_matched_by_whole_words_in_order(model, fitting, others):
    assert [value for value in [*fitting, *others] if gpus.is_model(model, value)] == fitting


def test_a_card_that_has_fallen_off_the_bus_leaves_the_others_usable():
    def ask(arguments):
        if f"--id={smi.A100}" not in arguments:
            raise gpus.BrokenGpuError("Unable to determine the device handle", smi.LISTING.splitlines()[0])
        return smi.TABLE.splitlines()[0]

    assert gpus.find(ask, None) == (A100,)


def test_a_card_in_mig_mode_without_instances_is_not_offered():
    def ask(arguments):
        return "Enabled\n" if "mig.mode" in arguments[0] else smi.answer(arguments)

    assert [gpu.uuid for gpu in gpus.find(ask, None)] == smi.MIG


def test_a_jetson_is_refused_by_name():
    with pytest.raises(gpus.BrokenGpuError, match="Jetson"):
        gpus.find(lambda _: "GPU 0: Orin (nvgpu) (UUID: 54d0709b-558d-5a59-9c65-0c5fc14a21a4)", None)
