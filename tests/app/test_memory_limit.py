"""`--memory-limit` trades traffic for peak, and says what is live when nothing fits."""

import json

import pytest

import insitu
from insitu.cli import main
from support import MODELS

(UNET,) = (path for path in MODELS if path.stem == "unet_tiny")


def test_a_limit_is_met_at_the_price_of_traffic(tmp_path, capsys):
    free, path = insitu.bufferize(UNET, insitu.Options(dealloc=True)).report.cost, tmp_path / "r"
    assert (
        main(
            ["bufferize", str(UNET), "--dealloc", "--memory-limit", "11KiB", "--report", str(path)]
        )
        == 0
    )
    cost = json.loads(path.read_text())["cost"]
    assert cost["peak"] <= 11 * 1024 < free.peak and cost["traffic"] > free.traffic


def test_when_nothing_fits_the_live_buffers_are_listed():
    with pytest.raises(
        insitu.InputError, match=r"no plan fits in 100 bytes.* \(proved\)"
    ) as caught:
        insitu.bufferize(UNET, insitu.Options(dealloc=True, memory_limit=100))
    *live, hint = [words for _, words in caught.value.notes if "reorder" not in words]
    assert live and all("live at the peak" in words for words in live)
    assert hint.startswith("with --allow split it may save")
