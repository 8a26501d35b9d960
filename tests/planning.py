"""Plan the memory of a buffer program whose allocations all count as the bufferizer's own."""

import re

from insitu.analysis.memory import Policy, plan_memory
from insitu.analysis.memory.pools import Reach, with_arenas, with_workspaces
from insitu.ir import parse, write
from insitu.rewrite.memory import apply_schedule
from insitu.rules.options import Options
from insitu.verify.check import check
from insitu.verify.interpret.buffers import Buffer
from insitu.verify.interpret.calls import evaluate
from insitu.verify.interpret.inputs import typed
from insitu.verify.symbols import symbols_of
from support import named


def _scheduled(draft, options):
    owned = named(draft, "memref.alloc")
    if options.static:
        stage = with_workspaces(draft, owned, options, {})
    elif options.arena:
        stage = with_arenas(draft, owned, options, Policy.of(options), {}, Reach.MODULE)
    else:
        schedule = plan_memory(draft, owned, options)
        return apply_schedule(draft, schedule), schedule
    return stage.program, stage.schedule


def schedule_of(draft, **options):
    return _scheduled(draft, Options(**options))[1]


def planned(draft, **options):
    """Written and read again, so that MLIR has verified it."""
    return parse(write(_scheduled(draft, Options(**options))[0]))


def counts(draft, program, arguments, *, freed=False):
    """What the program does to memory, given that it computes what the draft does."""
    outcome = check(draft, program, "entry", arguments)
    assert outcome.verdict == "right", f"{outcome.message}\n{write(program)}"
    if freed:
        assert leaked(program, arguments) == 0, write(program)
    return outcome.counts


def leaked(program, arguments):
    """How many allocations a call neither frees nor returns."""
    symbols = symbols_of(program)
    entry = symbols.function("entry")
    done = evaluate(symbols, entry, typed(entry, arguments), {})
    returned = {result.storage for result in done.results if isinstance(result, Buffer)}
    return len(set(done.machine.memory.live) - returned)


def draft_of(body, results="", functions=""):
    """A function of `%out`, a condition `%c` and a count `%n`, in which `B` is 16 bytes.

    `new %a` allocates and fills, `use %a` adds a buffer into `%out`, and `step %a %b` computes
    `%b` from `%a`. The first two take another type after a colon.
    """
    constants = "\n".join(f"%c{n} = arith.constant {n} : index" for n in (0, 1, 2, 3, 5))
    text = f"""
    func.func @entry(%out: B, %c: i1, %n: index) -> ({results}) {{
      {constants}
      %seven = arith.constant 7 : i32
      {body}
      {"" if results else "return"}
    }}
    {functions}"""
    text = re.sub(r"new (%\w+)(?: : (\S+))?", _new, text)
    text = re.sub(r"use (%[\w#]+)(?: : (\S+))?", _use, text)
    text = re.sub(r"step (%\w+) (%\w+)", r"linalg.add ins(\1, \1 : B, B) outs(\2 : B)", text)
    return parse(re.sub(r"\bB\b", "memref<4xi32>", text))


def _element(type_):
    return "i32" if type_ == "B" else re.search(r"i\d+", type_)[0]


def _new(match):
    name, type_ = match[1], match[2] or "B"
    element = _element(type_)
    return f"""{name} = memref.alloc({"%n" if "?" in type_ else ""}) : {type_}
      {name}_ = arith.constant {match.start() % 97} : {element}
      linalg.fill ins({name}_ : {element}) outs({name} : {type_})"""


def _use(match):
    name, type_, at = match[1], match[2] or "B", match.start()
    element = _element(type_)
    return f"""%x{at} = memref.load {name}[%c0] : {type_}
      %y{at} = arith.index_cast %x{at} : {element} to index
      %z{at} = arith.index_cast %y{at} : index to i32
      %o{at} = memref.load %out[%c0] : B
      %p{at} = arith.muli %o{at}, %seven : i32
      %q{at} = arith.addi %p{at}, %z{at} : i32
      memref.store %q{at}, %out[%c0] : B"""


def run(draft, *, c=True, n=3, **options):
    """The counts of the planned draft, which must be right and, with `dealloc`, free of leaks."""
    program = planned(draft, **options)
    return counts(draft, program, [[1, 2, 3, 4], c, n], freed=options.get("dealloc", False))
