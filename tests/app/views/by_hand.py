"""Evaluates printed equations as a reader would. It shares no code with GemAtlas."""

import re
from functools import cache


def evaluate(lines, address):
    """Returns the value of every name in lines such as `r0 = 1 ^ a11 ^ a13` and `table[2] = 1 10 34`."""
    tables, steps = _read(tuple(lines))
    values = {"a": address, **tables}
    for name, code in steps.items():
        values[name] = eval(code, {"__builtins__": {}}, values)
    return values


@cache
def _read(lines):
    equations = [line.split(" = ") for line in lines if line and not line.startswith("#")]
    looked_up = {name for _, right in equations for name in re.findall(r"(\w+)\[", right)}
    tables, steps = {}, {}

    def term(match):
        if match[0] in ("a", *looked_up, *steps):
            return match[0]
        operand, bit = re.fullmatch(r"([a-z]+)([0-9]+)", match[0]).groups()
        return f"({operand} >> {bit} & 1)"

    for left, right in equations:
        name, _, row = left.rstrip("]").partition("[")
        if name in looked_up:
            numbers = [int(number) for number in right.split()]
            tables[name] = tables.get(name, {}) | {int(row): numbers} if row else numbers
        else:
            code = re.sub(r"[a-z_]+[0-9]*", term, right.replace(" mod ", " % ").replace(" div ", " // "))
            steps[name] = compile(code, left, "eval")
    return tables, steps
