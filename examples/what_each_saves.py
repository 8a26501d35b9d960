"""How many more bytes a folder of programs would take without each exemption, and each move.

python examples/what_each_saves.py tests/programs/cases
"""

import sys
from pathlib import Path

import insitu

MOVES = insitu.Options().moves
VARIANTS = {
    **{f"exemption {name}": {"without_exemptions": [name]} for name in insitu.EXEMPTIONS},
    **{f"move {name}": {"moves": set(MOVES) - {name}} for name in MOVES if name != "inplace"},
}


def cost(program, **options):
    return insitu.bufferize(program, insitu.Options(**options)).report.cost


programs = [insitu.read(path) for path in sorted(Path(sys.argv[1]).glob("*.mlir"))]
usual = [cost(program) for program in programs]
for label, options in VARIANTS.items():
    traffic = allocated = refused = 0
    for program, before in zip(programs, usual, strict=True):
        try:
            after = cost(program, **options)
        except insitu.InputError:
            refused += 1
            continue
        traffic += after.traffic - before.traffic
        allocated += after.allocated - before.allocated
    needed = f", and {refused} programs have no plan without it" if refused else ""
    print(f"{label} saves {traffic:,} bytes of traffic and {allocated:,} allocated{needed}")
