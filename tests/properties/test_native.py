"""The interpreter agrees with LLVM."""

from peers import needs_llvm
from properties.subjects import for_programs

import insitu
from insitu.verify.check import check


@needs_llvm
@for_programs(15)
def test_a_native_run_gives_the_interpreted_results(example, random):
    output = insitu.bufferize(example.program, insitu.Options(strategy="bottom-up")).program
    arguments = random.choice(example.inputs)
    outcome = check(example.program, output, example.function, arguments, native=True)
    assert outcome.verdict == "right", outcome.message
