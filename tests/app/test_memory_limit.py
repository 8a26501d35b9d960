"""`--memory-limit` trades traffic for peak, and says what is live when nothing fits."""

import json
from pathlib import Path

import pytest

import insitu
from insitu.cli import main
from support import MODELS, program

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


def test_the_remark_on_a_plan_that_fits_says_that_first(capsys):
    wide = Path(__file__).parents[2] / "examples/wide.mlir"
    flags = ["--dealloc", "--memory-limit", "64KiB", "--allow", "split"]
    assert main(["bufferize", str(wide), *flags]) == 0
    assert capsys.readouterr().err.startswith("fits in 65,536 bytes, with a peak of ")


def test_a_size_without_a_bound_gets_remedies_that_work():
    text = """func.func @f(%n: index, %v: i32, %i: index) -> i32 {
      %most = arith.constant 100 : index
      %ok = arith.cmpi ule, %n, %most : index
      // cf.assert %ok, "too large"
      %t = tensor.splat %v[%n] : tensor<?xi32>
      %u = tensor.insert %v into %t[%i] : tensor<?xi32>
      %x = tensor.extract %u[%most] : tensor<?xi32>
      return %x : i32 }"""
    options = insitu.Options(dealloc=True, memory_limit=1000)
    with pytest.raises(insitu.InputError, match=r"no bound.*cf\.assert.*--static --max-size"):
        insitu.bufferize(program(text), options)
    insitu.bufferize(program(text.replace("// ", "")), options)
    insitu.bufferize(program(text), insitu.Options(static=True, max_size=100, memory_limit=1000))
