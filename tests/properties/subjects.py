"""The programs and options that the properties range over."""

import json
import os
from functools import cache
from random import Random

from hypothesis import HealthCheck, Phase, example, given, seed, settings
from hypothesis import strategies as st

from insitu import Options
from insitu.rules.options import LAYOUT_CONVERSIONS, MOVES
from insitu.verify.strategies import Example, programs
from support import CASES

# For a longer campaign: so many times the programs, from another seed.
SCALE = float(os.environ.get("INSITU_PROPERTY_SCALE", "1"))
SEED = int(os.environ.get("INSITU_PROPERTY_SEED", "0"))
HAS_NO_PLAN = "materialize_over_live_tensor"


def written_by_hand(path):
    arguments = json.loads(path.with_suffix(".json").read_text())["args"]
    return Example(path.read_text(), "entry", (arguments,), frozenset())


@cache
def cases():
    return [written_by_hand(path) for path in CASES if path.stem != HAS_NO_PLAN]


def for_programs(count, *, also=(), **switches):
    """Runs `test(example, random)` on `also`, and then on about so many drawn programs."""

    def decorate(test):
        passed = set()

        @seed(SEED)
        @settings(
            max_examples=round(count * SCALE),
            database=None,
            deadline=None,
            phases=[p for p in settings.default.phases if p is not Phase.explain],
            report_multiple_bugs=False,
            suppress_health_check=list(HealthCheck),
        )
        @given(drawn=programs(**switches).filter(has_work), number=st.integers(0, 255))
        def run(drawn, number):
            if drawn.text not in passed:
                test(drawn, Random(number))
                passed.add(drawn.text)

        for number, each in enumerate(also):
            run = example(drawn=each, number=number)(run)
        run.__name__ = test.__name__
        return run

    return decorate


def has_work(drawn):
    return len(drawn.ops) > 2


def some_options(random, **fixed):
    """Often the defaults, and else any mix of what changes the rules' facts."""
    if random.random() < 0.4:
        return Options(**fixed)
    drawn = {
        "moves": [move for move in MOVES if random.random() < 0.6],
        "donate_arguments": random.random() < 0.3,
        "results_to_out_params": random.random() < 0.15,
        "function_boundary_type_conversion": random.choice([None, *LAYOUT_CONVERSIONS]),
    }
    return Options(**drawn | fixed)
