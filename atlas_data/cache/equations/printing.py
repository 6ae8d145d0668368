"""Writes equations as plain text, Python, C or LaTeX. Each result stands alone."""

import textwrap
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from gematlas.atlas_data.cache.equations.steps import (
    ADDRESS,
    Division,
    Equations,
    Lookup,
    Operation,
    Shift,
    Step,
    Sum,
    Xor,
    bits_of,
)

NOTATION = "a12 is bit 12 of a, ^ is XOR, and div and mod give the quotient and the remainder of a division."

_LINE_WIDTH = 100
_LATEX_BITS_PER_LINE, _LATEX_TERMS_PER_LINE, _LATEX_DIGITS_PER_LINE = 6, 5, 30
"""With these, a line in 10 pt fits a column of 3.33 in. A comma counts as one digit."""
_UNKNOWN_NOTE = "A function returns -1 where the place is unknown."
_PYTHON_START = f'''# {_UNKNOWN_NOTE}

import operator


def parity(bits):
    """Returns the XOR of all bits of a number."""
    return bin(bits).count("1") & 1
'''
_C_START = f"""/* {_UNKNOWN_NOTE} */

#include <stdint.h>

#ifndef GEMATLAS_PARITY
#define GEMATLAS_PARITY
/* Returns the XOR of all bits of a number. */
static inline int64_t parity(int64_t bits) {{
    for (int half = 32; half > 0; half /= 2) bits ^= bits >> half;
    return bits & 1;
}}
#endif
"""


class _Assignment(NamedTuple):
    step: Step
    call: str
    """The function that gives the value, if the step is the result of another function."""
    may_be_unknown: bool


def as_text(*hashes: Equations) -> str:
    blocks = ["\n".join([f"{item.title}. {item.scope}", *item.text()]) for item in hashes]
    return "\n\n".join([*blocks, NOTATION]) + "\n"


def as_python(*hashes: Equations) -> str:
    """Returns a module that needs only the standard library, with one function for each result."""
    functions = [_python_function(item, result) for item in hashes for result in item.results]
    return "\n\n".join([_PYTHON_START, *functions])


def as_c(*hashes: Equations) -> str:
    """Returns C99 that is also valid C++, with one function for each result."""
    functions = [_c_function(item, result) for item in hashes for result in item.results]
    return "\n".join([_C_START, *functions])


def as_latex(*hashes: Equations) -> str:
    """Returns one `align*` environment for each hash. It needs the amsmath package."""
    return "\n".join(map(_latex_environment, hashes))


LANGUAGES: dict[str, Callable[..., str]] = {
    "Text": as_text,
    "Python": as_python,
    "C": as_c,
    "LaTeX": as_latex,
}


def _assignments(equations: Equations, result: str) -> list[_Assignment]:
    """Returns the steps that a result needs, in order."""
    needed, assignments = {result}, []
    for step in reversed(equations.steps):
        if step.name in needed:
            call = equations.results.get(step.name, "") if step.name != result else ""
            has_gaps = isinstance(step.operation, Lookup) and step.operation.table.min() < 0
            assignments.append(_Assignment(step, call, step.name != result and bool(call or has_gaps)))
            needed |= set(() if call else step.operation.operands)
    return assignments[::-1]


def _tables(assignments: Sequence[_Assignment]) -> list[Lookup]:
    return [s.operation for s, call, _ in assignments if isinstance(s.operation, Lookup) and not call]


def _expression(operation: Operation, quotient: str) -> str:
    """Returns the operation as code. Python and C differ only in the operator for a quotient."""
    match operation:
        case Xor(masks, inverted):
            parities = [f"parity({name} & 0x{mask:X})" for name, mask in masks.items()]
            return " ^ ".join(["1"] * inverted + parities) or "0"
        case Division(operand, divisor, remainder):
            return f"{operand} {'%' if remainder else quotient} {divisor}"
        case Sum():
            return operation.with_numbers({name: name for name in operation.operands}, " * ")
        case _:
            return operation.text()


def _table_lines(lookup: Lookup, opening: str, closing: str) -> Iterator[str]:
    rows = lookup.table.tolist()
    if lookup.table.ndim == 1:
        texts = [", ".join(map(str, rows)) + ","]
    else:
        texts = [f"{opening}{', '.join(map(str, row))}{closing}," for row in rows]
    for text in texts:
        yield from textwrap.wrap(text, _LINE_WIDTH, initial_indent=" " * 8, subsequent_indent=" " * 8)


def _summary(equations: Equations, step: Step) -> list[str]:
    return textwrap.wrap(f"{step.meaning}. {equations.scope}", _LINE_WIDTH)


def _python_function(equations: Equations, result: str) -> str:
    assignments, known = _assignments(equations, result), equations.known
    summary = "\n    ".join(_summary(equations, assignments[-1].step))
    lines = [f"def {equations.results[result]}(address):", f'    """{summary}\n    """']
    for lookup in _tables(assignments):
        # A tuple of constants is built once, when the module is compiled.
        lines += [f"    {lookup.name} = (", *_table_lines(lookup, "(", ",)"), "    )"]
    lines += [
        f"    {ADDRESS} = operator.index(address)",
        f"    if not 0x{known.start:X} <= {ADDRESS} < 0x{known.stop:X}:",
        "        return -1",
    ]
    for step, call, may_be_unknown in assignments:
        lines.append(
            f"    {step.name} = {f'{call}({ADDRESS})' if call else _expression(step.operation, '//')}"
        )
        lines += [f"    if {step.name} < 0:", "        return -1"] * may_be_unknown
    return "\n".join([*lines, f"    return {result}\n"])


def _c_function(equations: Equations, result: str) -> str:
    assignments, known = _assignments(equations, result), equations.known
    summary = "\n   ".join(_summary(equations, assignments[-1].step))
    lines = [f"/* {summary} */", f"static inline int {equations.results[result]}(uint64_t address) {{"]
    for lookup in _tables(assignments):
        shape = "".join(f"[{length}]" for length in lookup.table.shape)
        lines += [
            f"    static const int {lookup.name}{shape} = {{",
            *_table_lines(lookup, "{", "}"),
            "    };",
        ]
    lines += [
        f"    const int64_t {ADDRESS} = (int64_t)address;",
        f"    if ({ADDRESS} < 0x{known.start:X} || {ADDRESS} > 0x{max(known.stop - 1, 0):X}) return -1;",
    ]
    for step, call, may_be_unknown in assignments:
        value = f"{call}(address)" if call else _expression(step.operation, "/")
        lines.append(f"    const int64_t {step.name} = {value};")
        lines += [f"    if ({step.name} < 0) return -1;"] * may_be_unknown
    return "\n".join([*lines, f"    return (int){result};", "}\n"])


def _latex_environment(equations: Equations) -> str:
    lines = [f"{_latex_name(step.name)} &= {_latex_expression(step.operation)}" for step in equations.steps]
    for lookup in equations.lookups:
        name, rows = _latex_name(lookup.name), lookup.table.tolist()
        named = {name: rows} if lookup.table.ndim == 1 else {f"{name}[{i}]": r for i, r in enumerate(rows)}
        for label, row in named.items():
            entries = list(map(str, row))
            per_line = _LATEX_DIGITS_PER_LINE // (max(map(len, entries)) + 1)
            numbers = _latex_joined(entries, ", ", ", \\\\\n  &\\quad ", per_line)
            lines.append(f"{label} &= ({numbers})")
    comment = textwrap.wrap(f"{equations.title}. {equations.scope} Needs amsmath.", _LINE_WIDTH)
    body = " \\\\\n".join(f"  {line}" for line in lines)
    # The tables can be longer than a column, so the display must be allowed to break.
    opening, closing = "{\\allowdisplaybreaks\n\\begin{align*}", "\\end{align*}}\n"
    return "\n".join([*(f"% {line}" for line in comment), opening, body, closing])


def _latex_expression(operation: Operation) -> str:
    match operation:
        case Xor(masks, inverted):
            bits = [_latex_name(f"{name}{bit}") for name, mask in masks.items() for bit in bits_of(mask)]
            return _latex_terms(["1"] * inverted + bits, "\\oplus", _LATEX_BITS_PER_LINE)
        case Sum():
            text = operation.with_numbers({name: _latex_name(name) for name in operation.operands}, "\\,")
            return _latex_terms(text.split(" + "), "+", _LATEX_TERMS_PER_LINE)
        case Shift(operand, shift):
            return f"\\lfloor {_latex_name(operand)} / 2^{{{shift}}} \\rfloor"
        case Division(operand, divisor, remainder):
            name = _latex_name(operand)
            return f"{name} \\bmod {divisor}" if remainder else f"\\lfloor {name} / {divisor} \\rfloor"
        case Lookup():
            indices = "".join(f"[{_latex_name(name)}]" for name in operation.operands)
            return _latex_name(operation.name) + indices


def _latex_terms(terms: Sequence[str], sign: str, per_line: int) -> str:
    return _latex_joined(terms, f" {sign} ", f" \\\\\n  &\\quad {sign} ", per_line) or "0"


def _latex_joined(items: Sequence[str], within: str, between: str, per_line: int) -> str:
    return between.join(within.join(items[i : i + per_line]) for i in range(0, len(items), per_line))


def _latex_name(name: str) -> str:
    """Writes `a12` with a subscript, and a word in upright letters."""
    word = name.rstrip("0123456789")
    letters = word if len(word) == 1 else "\\mathrm{" + word.replace("_", "\\_") + "}"
    return letters if word == name else f"{letters}_{{{name[len(word) :]}}}"
