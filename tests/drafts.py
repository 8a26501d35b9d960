"""Random drafts. Each folds all that it reads into its first argument, so any clobber shows."""

import random
from itertools import count

ANY = "memref<?xi32, strided<[?], offset: ?>>"
SMALL, LARGE, SIZED, WIDE = "memref<4xi32>", "memref<8xi32>", "memref<?xi32>", "memref<3x2xi64>"
TYPES = (SMALL, SMALL, SMALL, LARGE, SIZED, WIDE, ANY, ANY)
DIGEST = "memref<i64>"
PRELUDE = [f"%c{n} = arith.constant {n} : index" for n in range(5)]
PRELUDE += ["%prime = arith.constant 1000003 : i64", "%shift = arith.constant 17 : i64"]


def random_draft(seed, *, constant=False, static=False):
    """With `constant`, every size, condition and trip count is known without a run.

    With `static`, sizes are bounded, nothing recurses, and no buffer leaves the module.
    """
    return _Generator(random.Random(seed), constant, static).module()


def entry_arguments(seed):
    return [seed, [1, 2, 3, 4], seed % 4]


def _listed(items):
    return ", ".join(items)


def _typed(names, types):
    return f"{_listed(names)} : {_listed(types)}" if names else ""


def _declared(names, types):
    return _listed(f"{name}: {type_}" for name, type_ in zip(names, types, strict=True))


class _Generator:
    """A scope is a list of the buffers in reach, each a name and a type."""

    def __init__(self, rng, constant, static):
        self.static = static
        self.rng, self.constant, self.serial = rng, constant, count()
        self.lines, self.functions, self.recursive = [], [], None

    def module(self):
        self.emit(f'memref.global "private" @table : {SMALL} = dense<7>')
        for number in range(self.rng.choice([0, 0, 1, 2])):
            visibility = self.rng.choice(["private", "private", "public"])
            visibility = "private" if self.static else visibility
            self.function(f"f{number}", visibility, self.types(), self.types())
        self.function("entry", "public", [SMALL], [] if self.static else self.types())
        return "\n".join(self.lines)

    def function(self, name, visibility, inputs, results):
        names = self.names(inputs)
        arguments = _declared(["%digest", *names, "%n"], [DIGEST, *inputs, "index"])
        self.emit(f"func.func {visibility} @{name}({arguments}) -> ({_listed(results)}) {{")
        self.lines += PRELUDE
        recurses = name != "entry" and not self.constant and self.rng.random() < 0.3
        self.recursive = (name, inputs, results) if recurses and not self.static else None
        scope = list(zip(names, inputs, strict=True))
        if self.static and name == "entry":
            self.emit(f'cf.assert {self.value("arith.cmpi ule, %n, %c4 : index")}, "too large"')
            for callee in self.functions:
                self.invoke(scope, *callee, "%n")
        self.blocks(scope, results, "return", 0)
        self.emit("}")
        self.functions.append((name, inputs, results))

    def emit(self, line):
        self.lines.append(line)

    def value(self, text):
        self.emit(f"{(name := self.names([0])[0])} = {text}")
        return name

    def names(self, row):
        return [f"%v{next(self.serial)}" for _ in row]

    def types(self):
        return self.rng.choices(TYPES, k=self.rng.randrange(4))

    def results(self, scope, types):
        """Brings new values into a scope, and gives the start of the op that defines them."""
        names = self.names(types)
        scope += zip(names, types, strict=True)
        return f"{_listed(names)} = " if names else ""

    def fold(self, number):
        old = self.value(f"memref.load %digest[] : {DIGEST}")
        scaled = self.value(f"arith.muli {old}, %prime : i64")
        high = self.value(f"arith.shrui {old}, %shift : i64")
        mixed = self.value(f"arith.xori {scaled}, {high} : i64")
        new = self.value(f"arith.addi {mixed}, {number} : i64")
        self.emit(f"memref.store {new}, %digest[] : {DIGEST}")
        return new

    def number(self):
        """An index from 0 to 4."""
        if self.constant or self.rng.random() < 0.3:
            return f"%c{self.rng.randrange(5)}"
        if self.rng.random() < 0.3:
            return "%n"
        index = self.value(f"arith.index_cast {self.fold('%prime')} : i64 to index")
        return self.value(f"arith.remui {index}, %c4 : index")

    def condition(self):
        return self.value(f"arith.cmpi ult, {self.number()}, %c2 : index")

    def write(self, name, type_):
        number = self.fold("%shift")
        if type_ != WIDE:
            number = self.value(f"arith.trunci {number} : i64 to i32")
        element = "i64" if type_ == WIDE else "i32"
        self.emit(f"linalg.fill ins({number} : {element}) outs({name} : {type_})")

    def read(self, name, type_):
        if type_ == WIDE:
            self.fold(self.value(f"memref.load {name}[%c2, %c1] : {type_}"))
            return
        size = self.value(f"memref.dim {name}, %c0 : {type_}")
        last = self.value(f"arith.subi {size}, %c1 : index")
        element = self.value(f"memref.load {name}[{last}] : {type_}")
        self.fold(self.value(f"arith.extui {element} : i32 to i64"))

    def fresh(self, scope, type_):
        if type_ == ANY:
            source = self.rng.choice([SMALL, LARGE, SIZED])
            return self.view(scope, self.fresh(scope, source), source)
        size = self.value(f"arith.addi {self.number()}, %c2 : index") if type_ == SIZED else ""
        name = self.value(f"memref.alloc({size}) {{alignment = 16}} : {type_}")
        self.write(name, type_)
        scope.append((name, type_))
        return name

    def view(self, scope, name, type_):
        if type_ == LARGE and self.rng.random() < 0.5:
            type_ = "memref<3xi32, strided<[2], offset: 1>>"
            name = self.value(f"memref.subview {name}[1] [3] [2] : {LARGE} to {type_}")
        scope.append((self.value(f"memref.cast {name} : {type_} to {ANY}"), ANY))
        return scope[-1][0]

    def recent(self, buffers):
        return self.rng.choice(buffers[-self.rng.choice([2, 4, 99]) :])

    def pick(self, scope, type_):
        fitting = [pair for pair in scope if pair[1] == type_ or (type_ == ANY and pair[1] != WIDE)]
        if not fitting or self.rng.random() < 0.3:
            return self.fresh(scope, type_)
        name, found = self.recent(fitting)
        return name if found == type_ else self.view(scope, name, found)

    def row(self, scope, types):
        return [self.pick(scope, type_) for type_ in types]

    def body(self, scope, depth):
        simple = [self.use, self.use, self.temporary, self.temporary, self.select, self.other]
        nested = [self.branch, self.counted, self.counted, self.uncounted, self.region, self.call]
        for _ in range(self.rng.randrange(4 if depth else 9)):
            self.rng.choice(simple + nested * (self.rng.random() < 0.8 - 0.3 * depth))(scope, depth)

    def ended(self, scope, types, end, depth):
        self.body(scope := list(scope), depth)
        self.emit(f"{end} {_typed(self.row(scope, types), types)}")

    def blocks(self, scope, types, end, depth):
        """A region of one block, or with a fork, a join, a cycle or an early exit."""
        scope = list(scope)
        while self.rng.random() < 0.25 and not self.constant:
            self.body(scope, depth + 1)
            passed, (side, join) = self.types(), (f"^b{next(self.serial)}" for _ in range(2))
            names = self.names(passed)
            if self.rng.random() < 0.4:
                self.cycle(scope, passed, side, join, depth + 1)
                continue
            sent = _typed(self.row(scope, passed), passed)
            self.emit(f"cf.cond_br {self.condition()}, {side}, {join}{sent and f'({sent})'}")
            self.emit(f"{side}:")
            if self.rng.random() < 0.3:
                self.ended(scope, types, end, depth + 1)
            else:
                self.body(inner := list(scope), depth + 1)
                sent = _typed(self.row(inner, passed), passed)
                self.emit(f"cf.br {join}{sent and f'({sent})'}")
            self.emit(f"{join}({_declared(names, passed)}):")
            scope += zip(names, passed, strict=True)
        self.ended(scope, types, end, depth)

    def cycle(self, scope, passed, head, after, depth):
        trips, types = self.number(), ["index", *passed]
        self.emit(f"cf.br {head}({_typed(['%c0', *self.row(scope, passed)], types)})")
        self.emit(f"{head}({_declared(names := self.names(types), types)}):")
        scope += zip(names[1:], passed, strict=True)
        self.body(scope, depth)
        following = self.value(f"arith.addi {names[0]}, %c1 : index")
        more = self.value(f"arith.cmpi ult, {names[0]}, {trips} : index")
        sent = _typed([following, *self.row(scope, passed)], types)
        self.emit(f"cf.cond_br {more}, {head}({sent}), {after}")
        self.emit(f"{after}:")

    def use(self, scope, depth):
        if scope:
            self.rng.choice([self.read, self.read, self.write])(*self.recent(scope))

    def temporary(self, scope, depth):
        type_ = self.rng.choice(TYPES)
        name = self.fresh(scope, type_)
        self.use(scope, depth)
        self.read(name, type_)

    def select(self, scope, depth):
        type_ = self.rng.choice(TYPES)
        operands = _listed([self.condition(), *self.row(scope, [type_] * 2)])
        scope.append((self.value(f"arith.select {operands} : {type_}"), type_))

    def other(self, scope, depth):
        if self.rng.random() < 0.5:
            scope.append((self.value(f"memref.get_global @table : {SMALL}"), SMALL))
        else:
            source = self.pick(scope, SMALL)
            self.emit(f"memref.copy {source}, {self.fresh(scope, SMALL)} : {SMALL} to {SMALL}")

    def branch(self, scope, depth):
        types, outer = self.types(), list(scope)
        if self.rng.random() < 0.8:
            head, arms = f"scf.if {self.condition()}", ["{", "else {"]
        else:
            head, arms = f"scf.index_switch {self.number()}", ["case 0 {", "case 2 {", "default {"]
        arrow = f"-> ({_listed(types)})" if len(arms) == 2 else f"-> {_listed(types)}"
        self.emit(f"{self.results(scope, types)}{head} {arrow if types else ''}")
        for arm in arms:
            self.emit(arm)
            self.ended(outer, types, "scf.yield", depth + 1)
            self.emit("}")

    def region(self, scope, depth):
        types, outer = self.types(), list(scope)
        self.emit(f"{self.results(scope, types)}scf.execute_region -> ({_listed(types)}) {{")
        self.blocks(outer, types, "scf.yield", depth + 1)
        self.emit("}")

    def counted(self, scope, depth):
        types = self.types()
        inits, trips, names = self.row(scope, types), self.number(), self.names(types)
        inner = [*scope, *zip(names, types, strict=True)]
        carried = _listed(f"{name} = {init}" for name, init in zip(names, inits, strict=True))
        carried = carried and f"iter_args({carried}) -> ({_listed(types)})"
        head = f"scf.for {self.names([0])[0]} = %c0 to {trips} step %c1 {carried}"
        self.emit(f"{self.results(scope, types)}{head} {{")
        self.ended(inner, types, "scf.yield", depth + 1)
        self.emit("}")

    def uncounted(self, scope, depth):
        types = ["index", *self.types()]
        forwarded = self.rng.choice([types, ["index", *self.types()]])
        inits, trips, names = ["%c0", *self.row(scope, types[1:])], self.number(), self.names(types)
        outer, results = list(scope), self.names(forwarded)
        carried = _listed(f"{name} = {init}" for name, init in zip(names, inits, strict=True))
        signature = f"({_listed(types)}) -> ({_listed(forwarded)})"
        self.emit(f"{_listed(results)} = scf.while ({carried}) : {signature} {{")
        sent, inner = names[1:], [*outer, *zip(names[1:], types[1:], strict=True)]
        if forwarded is not types or self.rng.random() < 0.3:
            self.body(inner, depth + 1)
            sent = self.row(inner, forwarded[1:])
        more = self.value(f"arith.cmpi ult, {names[0]}, {trips} : index")
        self.emit(f"scf.condition({more}) {_typed([names[0], *sent], forwarded)}")
        self.emit(f"}} do {{ ^body({_declared(names := self.names(forwarded), forwarded)}):")
        self.body(inner := [*outer, *zip(names[1:], forwarded[1:], strict=True)], depth + 1)
        following = self.value(f"arith.addi {names[0]}, %c1 : index")
        self.emit(f"scf.yield {_typed([following, *self.row(inner, types[1:])], types)} }}")
        scope += zip(results[1:], forwarded[1:], strict=True)

    def call(self, scope, depth):
        if self.recursive and self.rng.random() < 0.7:
            callee, self.recursive, outer = self.recursive, None, list(scope)
            types, deeper = callee[2], self.value("arith.cmpi ugt, %n, %c1 : index")
            self.emit(f"{self.results(scope, types)}scf.if {deeper} -> ({_listed(types)}) {{")
            self.invoke(inner := list(outer), *callee, self.value("arith.subi %n, %c1 : index"))
            sent = [name for name, _ in inner[len(inner) - len(types) :]]
            self.emit(f"scf.yield {_typed(sent, types)} }} else {{")
            self.ended(outer, types, "scf.yield", depth + 1)
            self.emit("}")
        elif self.functions:
            self.invoke(scope, *self.rng.choice(self.functions), "%n")

    def invoke(self, scope, name, inputs, results, number):
        operands = _listed(["%digest", *self.row(scope, inputs), number])
        signature = f"({_listed([DIGEST, *inputs, 'index'])}) -> ({_listed(results)})"
        self.emit(f"{self.results(scope, results)}func.call @{name}({operands}) : {signature}")
