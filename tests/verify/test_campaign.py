"""Campaigns and the search for a high score, with judges that need no bufferizer."""

from types import SimpleNamespace

from insitu.verify.campaign import Tally, Trial, campaign
from insitu.verify.climb import Climb
from insitu.verify.strategies import programs
from insitu.verify.strategies.draft import Switches


def run(verdict_on, examples, seed=0, **switches):
    judged, tally = [], Tally()

    def judge(batch):
        for example in batch:
            judged.append(example.text)
            yield verdict_on(example)

    found = campaign(
        programs(**switches), judge, tally, examples=examples, seed=seed, progress=lambda *_: None
    )
    return list(found), tally, judged


def right(example):
    return Trial("right", copies="tensor.insert" in example.ops, moves=frozenset(["inplace"]))


def test_a_campaign_tries_different_programs_and_the_seed_decides_which():
    found, tally, texts = run(right, 300)
    assert (found, len(set(texts)), tally.verdicts, tally.moves) == (
        [],
        300,
        {"right": 300},
        {"inplace": 300},
    )
    assert 0 < tally.with_copies == tally.ops["tensor.insert"] < 300
    assert run(right, 40)[2] == texts[:40]
    assert run(right, 40, seed=1)[2] != texts[:40]


def test_a_campaign_ends_when_the_programs_run_out():
    assert run(right, 1000, max_ops=2)[1].verdicts.total() < 10


def test_each_kind_of_failure_is_shrunk_once_and_stays_of_its_kind():
    def verdict_on(example):
        kind = next((op for op in ("tensor.concat", "linalg.fill") if op in example.ops), None)
        return Trial("failed", kind=kind) if kind else Trial("right")

    found, tally, _ = run(verdict_on, 200)
    assert tally.verdicts["failed"] > 10
    assert sorted(each.trial.kind for each in found) == ["linalg.fill", "tensor.concat"]
    assert all(each.example.ops == ("func.func", each.trial.kind, "func.return") for each in found)


def test_climbing_gets_further_than_chance_and_keeps_only_what_scores():
    def measure(batch):
        return (SimpleNamespace(score=example.ops.count("tensor.concat")) for example in batch)

    climb = Climb(measure, Switches(constant=True), 12, seed=0)
    scores = [result.score for _, result in climb.explore(1000)]
    example, best = climb.shrunk()
    assert len(scores) == 1000
    assert best.score >= max(scores) >= max(scores[:50]) + 3
    assert len(example.ops) == best.score + 2
