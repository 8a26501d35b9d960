"""The async dialect. A task runs whole, either as soon as it can or only once it is awaited."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from insitu.ir import Op
from insitu.verify.faults import Fault, Unfinished
from insitu.verify.interpret.buffers import Buffer
from insitu.verify.interpret.machine import Machine, handles
from insitu.verify.interpret.values import number


@dataclass(slots=True, eq=False)
class _Future:
    """A token, a value, or a group, which is ready once its `members` are."""

    is_ready: bool = False
    content: Any = None
    task: _Task | None = None  # that will make it ready
    members: list[_Future] = field(default_factory=list)


@dataclass(slots=True, eq=False)
class _Task:
    machine: Machine
    op: Op
    operands: Sequence[_Future]
    frame: tuple[Op, dict[Any, Any]]  # the function that started it, and the values at that time
    results: list[_Future] = field(default_factory=list)
    has_started: bool = False

    def __call__(self) -> None:
        """Run, unless that has been done or some operand cannot be ready yet."""
        if self.has_started or not all(map(_forced, self.operands)):
            return
        self.has_started = True
        values = self.operands[len(self.operands) - len(self.op.body.arguments) :]
        yielded = self.machine.resume(self.op, *self.frame, [value.content for value in values])
        for result, content in zip(self.results, [None, *yielded], strict=True):
            result.is_ready, result.content = True, content


def _forced(future: _Future) -> bool:
    if future.task:
        future.task()
    return future.is_ready and all(map(_forced, future.members))


def _start_what_can(machine: Machine) -> None:
    if machine.is_eager:
        machine.run_tasks()


@handles("async.execute")
def _execute(machine: Machine, op: Op, operands: list[_Future]) -> list[_Future]:
    task = _Task(machine, op, operands, (machine.function, dict(machine.values)))
    task.results = [_Future(task=task) for _ in op.results]
    machine.tasks.append(task)
    seen = (machine.values.get(value) for inner in op.walk() for value in inner.operands)
    machine.captured.update(each.storage for each in seen if isinstance(each, Buffer))
    _start_what_can(machine)
    return task.results


@handles("async.await", "async.await_all", "async.runtime.await")
def _await(machine: Machine, op: Op, operands: list[_Future]) -> list[Any]:
    if not _forced(operands[0]):
        machine.run_tasks()  # one of which may set it available
    if not _forced(operands[0]):
        raise Unfinished("waits for something that nothing has made available")
    return [operands[0].content] * len(op.results)


@handles("async.runtime.create")
def _create(machine: Machine, op: Op, operands: list[Any]) -> list[_Future]:
    return [_Future()]


@handles("async.runtime.set_available")
def _set_available(machine: Machine, op: Op, operands: list[_Future]) -> list[Any]:
    operands[0].is_ready = True
    _start_what_can(machine)
    return []


@handles("async.runtime.store")
def _store(machine: Machine, op: Op, operands: list[Any]) -> list[Any]:
    operands[1].content = operands[0]
    return []


@handles("async.runtime.load")
def _load(machine: Machine, op: Op, operands: list[_Future]) -> list[Any]:
    if operands[0].content is None:
        raise Fault("loads a value that has not been stored")
    return [operands[0].content]


@handles("async.create_group", "async.runtime.create_group")
def _create_group(machine: Machine, op: Op, operands: list[Any]) -> list[_Future]:
    return [_Future(is_ready=True)]


@handles("async.add_to_group", "async.runtime.add_to_group")
def _add_to_group(machine: Machine, op: Op, operands: list[_Future]) -> list[Any]:
    member, group = operands
    group.members.append(member)
    return [number(len(group.members) - 1)]
