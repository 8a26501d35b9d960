"""The prover's work grows with the program, and what it skips on the way hides no fault."""

import re
import sys
from pathlib import Path
from random import Random

import pytest

import insitu
from insitu.verify.prove import terms
from insitu.verify.prove.layers import Layer
from insitu.verify.prove.ops import linalg
from insitu.verify.prove.run import Run
from insitu.verify.prove.tables import Table

sys.path.append(str(Path(__file__).parents[3]))
from benchmarks.crowded import CROWDED
from benchmarks.repeated import REPEATED

OPTIONS = insitu.Options(dealloc=True)


def pair(shape, size):
    source = insitu.parse("\n".join((CROWDED | REPEATED)[shape].lines(size)), "in.mlir")
    return source, insitu.bufferize(source, OPTIONS).text


def verdict(source, text):
    output = insitu.parse(text, "out.mlir")
    return insitu.prove(source, OPTIONS, against=output, search=False).verdict


def work(shape, size):
    """The ops that are followed, and the terms that are built or looked up."""
    source, text = pair(shape, size)
    calls = []

    def counted(function):
        return lambda *arguments: calls.append(1) or function(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Run, "execute", counted(Run.execute))
        patch.setattr(terms, "make", counted(terms.make))
        assert verdict(source, text) == "proved"
    return len(calls)


SIZES = {"call_tree": 20, "split": 20, "tiles_copy": 20, "writers": 20, "growing_cache": 30}
SIZES |= {"loop_row": 30, "nest": 6, "nest_if": 8, "iter_args": 12, "iter_args_shift": 12}


@pytest.mark.parametrize("shape", SIZES)
def test_three_times_the_size_takes_about_three_times_the_work(shape):
    assert work(shape, 3 * SIZES[shape]) < 4.5 * work(shape, SIZES[shape])


FAULTS = [
    ("call_tree", 9, r"(@f0.*\n(?:.*\n)*?.*ins\(%arg0, )%arg1", r"\1%arg0"),
    ("split", 30, r"(memref.store %arg3, %subview_1)7\[%arg4\](.*)", r"\g<1>7[%c0]\2"),
    ("split", 30, r"memref.copy %subview_11,.*", ""),
    ("tiles_copy", 30, r"memref.store %arg3, %subview_\d+\[.*offset: 136>>", ""),
    ("writers", 5, r"memref.store %arg3, %arg0\[%arg4\]", "memref.store %arg3, %arg0[%c1]"),
    ("growing_cache", 9, r"linalg.fill.*offset: 192>>\)", ""),
    ("growing_cache", 9, r"linalg.fill.*offset: 512>>\)", ""),
    ("nest", 5, r"memref.copy.*", ""),
    ("nest", 5, r"(iter_args\(.* = )%false", r"\1%arg5"),
    ("nest", 5, r"arith.constant true", "arith.constant false"),
    ("nest_if", 4, r"arith.constant false", "arith.constant true"),
    ("iter_args_shift", 10, r"(scf.yield )(%\w+), (%\w+)", r"\1\3, \2"),
    ("loop_row", 20, r"(ins\(%arg7, )%18#0", r"\1%arg0"),
]


@pytest.mark.parametrize(("shape", "size", "pattern", "replacement"), FAULTS)
def test_one_fault_among_many_pieces_is_not_proved(shape, size, pattern, replacement, monkeypatch):
    monkeypatch.setattr(linalg, "_MOST_PIECES", 2)
    source, text = pair(shape, size)
    wrong = re.sub(pattern, replacement, text, count=1)
    assert (
        insitu.verify(source, OPTIONS, against=insitu.parse(wrong, "out.mlir")).verdict == "wrong"
    )
    assert verdict(source, wrong) == "undecided"


def test_a_search_of_layers_finds_just_those_that_meet_a_box():
    random, layers = Random(0), [None]

    def drawn(near):
        starts = (near + random.randrange(8), random.randrange(4))
        return tuple((start, start + random.randrange(3)) for start in starts)

    def cells(box):
        return {
            (x, y) for x in range(box[0][0], box[0][1] + 1) for y in range(box[1][0], box[1][1] + 1)
        }

    for at in range(100):
        layers.append(Layer(layers[-1], drawn(at)))
    for at in range(100):
        box, found, layer = drawn(at), [], layers[-1]
        while layer := Layer.nearest(layer, box):
            found.append(layer)
            layer = layer.before
        assert found == [x for x in layers[:0:-1] if cells(x.box) & cells(box)]


def test_a_table_and_its_copies_behave_as_dictionaries():
    class Key:
        def __init__(self, serial):
            self.serial = serial

    random, keys = Random(0), [Key(serial) for serial in range(0, 3000, 23)]
    versions = [(Table(), {})]
    for _ in range(300):
        table, plain = random.choice(versions[-5:])
        table, plain, key = table.copy(), dict(plain), random.choice(keys)
        table[key] = plain[key] = random.randrange(3)
        key = random.choice(keys)
        assert table.pop(key, None) == plain.pop(key, None)
        other, its_plain = random.choice(versions)
        assert table.differences(other) == [x for x in keys if plain.get(x) != its_plain.get(x)]
        versions.append((table, plain))
    assert all(dict(table) == plain and len(table) == len(plain) for table, plain in versions)
