"""Evaluates printed equations as a reader would. It shares no code with GemAtlas."""

import re


def evaluate(lines, address):
    """Returns the value of every name in lines such as `r0 = 1 ^ a11 ^ a13` and `table[2] = 1 10 34`."""
    equations = [line.split(" = ") for line in lines if line and not line.startswith("#")]
    looked_up = {name for _, right in equations for name in re.findall(r"(\w+)\[", right)}
    values = {"a": address}
    for left, right in equations:
        name, _, row = left.rstrip("]").partition("[")
        if name in looked_up:
            numbers = [int(number) for number in right.split()]
            values[name] = values.get(name, {}) | {int(row): numbers} if row else numbers

    def term(match):
        if match[0] in values:
            return match[0]
        operand, bit = re.fullmatch(r"([a-z]+)([0-9]+)", match[0]).groups()
        return f"({operand} >> {bit} & 1)"

    for left, right in equations:
        if left.partition("[")[0] not in looked_up:
            code = re.sub(r"[a-z_]+[0-9]*", term, right.replace(" mod ", " % ").replace(" div ", " // "))
            values[left] = eval(code, {"__builtins__": {}}, values)
    return values
