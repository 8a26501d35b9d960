"""The header's text. Each function wraps the `_mlir_ciface_` one that MLIR's lowering makes."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence

from insitu._header.names import Scope, comment, escaped, identifier
from insitu._header.parameters import INDEX, Interface, Parameter, interface_of
from insitu.ir import InputError, Location, MemRefType, Op, Program, Type
from insitu.ir.types import element_bytes
from insitu.rules.options import Options
from insitu.verify.obligations import Demands
from insitu.verify.symbols import symbols_of

_OPENING = """\
/* Written by insitu, for a module that is lowered with llvm-request-c-wrappers. Do not edit.
   Buffers are dense, in row-major order, and one that may be written overlaps no other.
   A workspace needs no initial contents, and serves one call at a time. */
#ifndef {guard}
#define {guard}

#include <stdbool.h>
#include <stdint.h>

#ifndef INSITU_INDEX
#define INSITU_INDEX int64_t /* MLIR's index, as wide as the lowering makes it */
#endif

#define INSITU_OK 0
#define INSITU_MISALIGNED 1 /* nothing has run */
#define INSITU_OUT_OF_BOUNDS 2 /* nothing has run */
#define INSITU_RESIZED 3 /* a result has other sizes than the argument that was to hold it */

#ifdef __cplusplus
extern "C" {{
#endif
"""
_CLOSING = """\
#ifdef __cplusplus
}
#endif

#endif
"""
# For a symbol that is no identifier. GCC hands a label to the assembler as it is.
_LABEL = """\
#ifndef INSITU_SYMBOL
#define INSITU_TEXT_(x) #x
#define INSITU_TEXT(x) INSITU_TEXT_(x)
#ifdef __clang__
#define INSITU_SYMBOL(name) __asm__(INSITU_TEXT(__USER_LABEL_PREFIX__) name)
#else
#define INSITU_SYMBOL(name) __asm__("\\"" INSITU_TEXT(__USER_LABEL_PREFIX__) name "\\"")
#endif
#endif
"""
_OWN_NAMES = ("INDEX", "OK", "MISALIGNED", "OUT_OF_BOUNDS", "RESIZED", "SYMBOL", "TEXT")
# LLVM leaves the upper bits of these open when it returns one, and some C compilers would not.
_NARROW = re.compile(r"bool|u?int(8|16|32)_t")


def header(source: Program, output: Program, options: Options, name: str) -> str:
    """Every identifier starts with `name`. Raises InputError."""
    symbols, lowered = symbols_of(source), symbols_of(output)
    demands = Demands(
        donated=options.donate_arguments,
        keep_arguments=options.keep_arguments,
        results_owned=options.results_owned,
        static=options.static,
    )
    names = [x for x in symbols.entry_points if symbols.ops[x].name == "func.func"]
    if not names:
        raise InputError(Location(source.name), "there is no public function for a C header")
    prefix = identifier(name, "model")
    prefix = f"model_{prefix}" if prefix[0].isdigit() else prefix
    scope = Scope(is_file=True)
    scope.claim("INSITU_", _OWN_NAMES)
    guard = scope.claim(f"INSITU_{prefix}_H").upper()

    # A name that is an identifier already keeps it, whatever others turn into.
    ordered = sorted(names, key=lambda x: identifier(x, "") != x)
    c_names = {x: scope.claim(f"{prefix}_{identifier(x, 'function')}") for x in ordered}
    writer = _Writer(prefix, scope)
    sections = []
    for full_name in names:
        function = symbols.ops[full_name]
        if symbols.modules[function] is not source.module:
            cause = f"a C header cannot call @{full_name}: LLVM takes no nested module"
            raise InputError(function.location, cause)
        interface = interface_of(symbols, function, lowered.ops[full_name], demands)
        sections.append("\n".join(writer.function(function, c_names[full_name], interface)) + "\n")
    return "\n".join([_OPENING.format(guard=guard), *writer.preamble(), *sections, _CLOSING])


class _Writer:
    def __init__(self, prefix: str, scope: Scope) -> None:
        self._prefix, self._scope = prefix, scope
        self._descriptors: dict[int, str] = {}  # by rank
        self._has_labels = False

    def preamble(self) -> Iterator[str]:
        """What the functions so far have used."""
        if self._has_labels:
            yield _LABEL
        for rank, name in sorted(self._descriptors.items()):
            extents = f", sizes[{rank}], strides[{rank}]" if rank else ""
            fields = f"const void *allocated, *aligned; {INDEX} offset{extents};"
            yield f"typedef struct {{ {fields} }} {name};\n"

    def function(self, function: Op, name: str, interface: Interface) -> Iterator[str]:
        passed = [*interface.arguments, *interface.workspaces]
        stored = [x for type_, x in interface.returned if not isinstance(type_, MemRefType)]
        yield comment(f"@{function.get('sym_name')}")
        checks: list[str] = []
        for at, parameter in enumerate(passed):
            constants = _constants(parameter, is_workspace=at >= len(interface.arguments))
            stem = self._scope.claim(f"{name}_{parameter.name}", list(constants)).upper()
            if constants:
                yield "\n" + comment(f"{parameter.name}: {parameter.role}. {parameter.type}")
            yield from (f"#define {stem}{suffix} {value}" for suffix, value in constants.items())
            checks += _checks(parameter, stem)

        declared = [text for x in interface.arguments for text in _declarations(x)]
        declared += [f"{x.c_type} *{x.name}" for x in stored]
        declared += [f"void *{x.name}" for x in interface.workspaces]
        callee, declaration, is_direct = self._callee(function, name, passed, interface.returned)
        yield f"\n{declaration}"
        yield f"\nstatic inline int {name}({_listed(declared or ['void'], 4)}) {{"
        call = self._call(callee, passed, interface.returned, is_direct)
        yield from (f"  {line}" for line in (*checks, *call, "return INSITU_OK;"))
        yield "}"

    def _descriptor(self, type_: MemRefType) -> str:
        rank = len(type_.shape or ())
        if rank not in self._descriptors:
            self._descriptors[rank] = self._scope.claim(f"{self._prefix}_memref{rank}d")
        return self._descriptors[rank]

    def _callee(
        self,
        function: Op,
        name: str,
        passed: Sequence[Parameter],
        returned: Sequence[tuple[Type, Parameter]],
    ) -> tuple[str, str, bool]:
        """The lowered function's name in C, its declaration, and whether it returns a number."""
        symbol = callee = f"_mlir_ciface_{function.get('sym_name')}"
        label = ""
        if not re.fullmatch(r"[A-Za-z0-9_]+", symbol):
            if found := re.search(r'["\\@\x00-\x1f\x7f]', symbol):
                cause = f"a C header cannot name this function: no linker takes {found[0]!r}"
                raise InputError(function.location, cause)
            callee, self._has_labels = self._scope.claim(f"{name}_lowered"), True
            label = f' INSITU_SYMBOL("{escaped(symbol, "?")}")'
        types = ["void *" if isinstance(x.type, MemRefType) else x.c_type for x in passed]
        is_direct = len(returned) == 1 and not isinstance(returned[0][0], MemRefType)
        result = "void"
        if is_direct:
            result = returned[0][1].c_type
            result = "uintptr_t" if _NARROW.fullmatch(result) else result
        elif returned:
            types.insert(0, "void *")
        return callee, f"{result} {callee}({_listed(types or ['void'], 4)}){label};", is_direct

    def _call(
        self,
        callee: str,
        passed: Sequence[Parameter],
        returned: Sequence[tuple[Type, Parameter]],
        is_direct: bool,
    ) -> Iterator[str]:
        arguments = []
        for at, parameter in enumerate(passed):
            if isinstance(parameter.type, MemRefType):
                yield f"{self._descriptor(parameter.type)} m{at} = {_described(parameter)};"
            arguments.append(
                f"&m{at}" if isinstance(parameter.type, MemRefType) else parameter.name
            )
        if is_direct:
            yield _store(returned[0][1], f"{callee}({_listed(arguments, 6)})")
            return
        if returned:
            fields = (
                self._descriptor(type_) if isinstance(type_, MemRefType) else _in_memory(home)
                for type_, home in returned
            )
            yield f"struct {{ {' '.join(f'{x} r{at};' for at, x in enumerate(fields))} }} results;"
            arguments.insert(0, "&results")
        yield f"{callee}({_listed(arguments, 6)});"
        for at, (type_, home) in enumerate(returned):
            if not isinstance(type_, MemRefType):
                yield _store(home, f"results.r{at}")
            elif len(shape := type_.shape or ()) == len(home.shape):
                for d, size in enumerate(_sizes(home)):
                    if shape[d] is None or shape[d] != home.shape[d]:
                        yield f"if (results.r{at}.sizes[{d}] != {size}) return INSITU_RESIZED;"


def _constants(parameter: Parameter, *, is_workspace: bool) -> dict[str, int | str]:
    """The macros about a parameter, by the ends of their names."""
    if not isinstance(parameter.type, MemRefType):
        return {} if parameter.most[0] is None else {"_MAX": parameter.most[0]}
    found: dict[str, int | str] = {}
    sizes = [
        most if n is None else n for n, most in zip(parameter.shape, parameter.most, strict=True)
    ]
    for d, size in enumerate(sizes):
        if size is not None and not is_workspace:
            found[f"_MAX_DIM{d}" if parameter.shape[d] is None else f"_DIM{d}"] = size
    width = element_bytes(parameter.type.element)
    count, kind = math.prod(n or 0 for n in sizes), "_MAX" if None in parameter.shape else ""
    if None not in sizes and count * width < 2**63:  # C has no literal for more
        if not is_workspace:
            found[f"{kind}_ELEMENTS"] = count
        is_index = parameter.c_type == INDEX
        found[f"{kind}_BYTES"] = f"({count} * sizeof({INDEX}))" if is_index else count * width
    return found | {"_ALIGNMENT": parameter.alignment or width}


def _checks(parameter: Parameter, stem: str) -> Iterator[str]:
    """The function would abort on a size beyond its bound, and cannot see a misaligned pointer."""
    name = parameter.name
    if not isinstance(parameter.type, MemRefType):
        if parameter.most[0] is not None:
            yield f"if ((uint64_t){name} > {stem}_MAX) return INSITU_OUT_OF_BOUNDS;"
        return
    if (parameter.alignment or 1) > 1:
        yield f"if ((uintptr_t){name} % {stem}_ALIGNMENT != 0) return INSITU_MISALIGNED;"
    for d, (size, most) in enumerate(zip(parameter.shape, parameter.most, strict=True)):
        if size is None:
            too_large = "" if most is None else f" || {name}_dim{d} > {stem}_MAX_DIM{d}"
            yield f"if ({name}_dim{d} < 0{too_large}) return INSITU_OUT_OF_BOUNDS;"


def _declarations(parameter: Parameter) -> list[str]:
    """A pointer is followed by the sizes that its type leaves open."""
    name = parameter.name
    if not isinstance(parameter.type, MemRefType):
        return [f"{parameter.c_type} {name}"]
    pointer = f"{'const ' if parameter.is_const else ''}{parameter.c_type} *{name}"
    return [
        pointer,
        *(f"{INDEX} {name}_dim{d}" for d, n in enumerate(parameter.shape) if n is None),
    ]


def _sizes(parameter: Parameter) -> list[str]:
    sizes = enumerate(parameter.shape)
    return [f"{parameter.name}_dim{d}" if size is None else str(size) for d, size in sizes]


def _described(parameter: Parameter) -> str:
    """The initializer of a descriptor."""
    sizes, strides = _sizes(parameter), []
    for d in range(len(sizes)):
        constant = math.prod(int(size) for size in sizes[d + 1 :] if size.isdigit())
        strides.append(" * ".join([*(x for x in sizes[d + 1 :] if not x.isdigit()), str(constant)]))
    extents = f", {{{', '.join(sizes)}}}, {{{', '.join(strides)}}}" if sizes else ""
    return f"{{{parameter.name}, {parameter.name}, 0{extents}}}"


def _in_memory(number: Parameter) -> str:
    """Only the lowest bit of an `i1` is defined, which a `bool` would not allow."""
    return "uint8_t" if number.c_type == "bool" else number.c_type


def _store(number: Parameter, value: str) -> str:
    if number.c_type == "bool":
        return f"*{number.name} = ({value} & 1) != 0;"
    return f"*{number.name} = ({number.c_type}){value};"


def _listed(items: Sequence[str], indent: int) -> str:
    """On one line if that is short, and else on a line each."""
    if len(line := ", ".join(items)) <= 60:
        return line
    return ",".join(f"\n{' ' * indent}{item}" for item in items)
