import pytest

from splitwheel_backend.model import gpus, nvidia, variants


@pytest.mark.parametrize(
    ("architectures", "sm", "expected"),
    [
        ("80-real", 89, "native"),
        ("86-real", 80, "none"),
        ("80-real", 90, "none"),
        ("80-real", 87, "unknown"),
        ("87-real", 89, "unknown"),
        ("80-real 87-real", 87, "native"),
        ("80", 120, "ptx"),
        ("80-virtual", 80, "ptx"),
        ("90", 89, "none"),
        ("90a", 90, "native"),
        ("90a", 100, "none"),
        ("100a", 103, "none"),
        ("100f-real", 103, "native"),
        ("100f-virtual", 103, "ptx"),
        ("100f", 120, "none"),
    ],
)
def test_coverage(architectures, sm, expected):
    assert gpus.coverage(*gpus.split_architectures(architectures.split()), sm) == expected


@pytest.mark.parametrize(
    ("variant", "toolkit", "architecture"),
    [
        ("cu11", None, "90a"),
        ("cu12", "12.6", "120-real"),
        ("cu12", "12.8", "100f"),
        ("cu13", None, "70"),
        ("cu13", None, "101"),
        ("cu13", "13.5", "70"),
    ],
)
def test_a_variant_cannot_claim_what_its_toolkit_does_not_build(variant, toolkit, architecture):
    variants.parse(variant, toolkit, ["80"])
    with pytest.raises(ValueError, match=r"cannot build architecture .* it builds .*80"):
        variants.parse(variant, toolkit, ["80", architecture])


def test_a_later_toolkit_may_build_later_gpus():
    variants.parse("cu13", "13.5", ["130-real"])
    with pytest.raises(ValueError, match="130"):
        variants.parse("cu13", "13.0", ["130-real"])


def test_zstd_raises_only_cuda_12s_driver_floor():
    assert [nvidia.driver_floor(12), nvidia.driver_floor(12, zstd=True)] == [
        "525.60.13",
        "550.54.14",
    ]
    assert nvidia.driver_floor(13, zstd=True) == "580"
