"""The interpreter agrees with LLVM."""

from hypothesis import assume
from peers import needs_llvm
from properties.subjects import for_programs

import insitu
from insitu.verify.check import check

NO_LOWERING = {"asynchronous task", "layout without strides"}


@needs_llvm
@for_programs(15)
def test_a_native_run_gives_the_interpreted_results(example, random):
    assume(not example.hazards & NO_LOWERING and "tm_tensor" not in example.text)
    output = insitu.bufferize(example.program, insitu.Options(strategy="bottom-up")).program
    arguments = random.choice(example.inputs)
    outcome = check(example.program, output, example.function, arguments, native=True)
    assert outcome.verdict == "right", outcome.message
