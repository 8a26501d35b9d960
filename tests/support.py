"""What tests in several rooms share."""

import re
from pathlib import Path

import numpy as np
import pytest

import insitu
from insitu.rules.options import MOVES

PROGRAMS = Path(__file__).parent / "programs"
CASES = sorted((PROGRAMS / "cases").glob("*.mlir"))
MODELS = sorted((PROGRAMS / "models").glob("*.mlir"))

UNFOLDED = tuple(move for move in MOVES if move != "fold")  # for programs with unused results


def stem(path):
    return path.stem


def case(name):
    return PROGRAMS / "cases" / f"{name}.mlir"


def program(text):
    """`T` stands for a tensor of 16 bytes, and `H` for half of one."""
    text = re.sub(r"\bT\b", "tensor<4xi32>", text)
    return insitu.parse(re.sub(r"\bH\b", "tensor<2xi32>", text), "in.mlir")


def bufferized(text, **options):
    return insitu.bufferize(program(text), insitu.Options(**options))


def verified(source, **options):
    """Bufferized, and found to compute the same on drawn inputs."""
    source = program(source) if isinstance(source, str) else source
    done = insitu.bufferize(source, insitu.Options(**options))
    output = insitu.parse(done.text, "out.mlir")
    found = insitu.verify(source, insitu.Options(**options), against=output, examples=12)
    assert found.verdict == "right", f"{found.message}\n{done.text}"
    return done


def refusal(text, **options):
    with pytest.raises(insitu.InputError) as caught:
        _ = bufferized(text, **options).text
    assert re.match(r"[^:]+:\d+:\d+: error: ", str(caught.value))
    return str(caught.value)


def results(output, arguments):
    return [np.asarray(each).tolist() for each in insitu.run(output, inputs=arguments).results]


def named(program, name):
    return [op for op in program.module.walk() if op.name == name]
