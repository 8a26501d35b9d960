"""A right output beside a wrong one, for the tests of the prover."""

import re

import insitu
from support import program


def version(text, which):
    """`<<right|wrong>>` marks where the two differ, and `M` is the buffer of a `T`."""
    text = re.sub(r"<<(?!<)([^|]*)\|(.*?)>>", lambda found: found[which], text)
    return program(re.sub(r"\bM\b", "memref<4xi32>", text))


def assert_only_the_right_one_is_proved(source, output, cause, **options):
    right, wrong = (
        insitu.prove(
            version(source, which),
            insitu.Options(**options),
            against=version(output, which),
            search=False,
        )
        for which in (1, 2)
    )
    assert (right.verdict, right.message) == ("proved", "")
    assert wrong.verdict == "undecided" and cause in wrong.message, wrong.message
