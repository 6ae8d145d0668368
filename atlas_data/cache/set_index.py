"""The set index: the closed form that maps a physical address to a set of its L2 slice."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gematlas.atlas_data.cache.xors import looked_up, narrowed, parity, xor_bits

Numbers = NDArray[np.int64]


@dataclass(frozen=True)
class LocalAddress:
    """q = ((a >> window_bits) × 2^t + c) div period, where c is t XORs of address bits.

    The remainder of this division selects the slice, and the quotient is the address within the slice.
    """

    window_bits: int
    period: int
    masks: tuple[int, ...] = ()
    inverted: int = 0
    """The bits of c that are the complement of their XOR."""

    def __post_init__(self) -> None:
        if self.period < 1 or self.window_bits < 0:
            raise ValueError("a local address needs a window and a period")

    def of(self, addresses: Numbers) -> Numbers:
        low = xor_bits(addresses, self.masks) ^ self.inverted
        return np.asarray((addresses >> self.window_bits << len(self.masks) | low) // self.period)

    def formula(self) -> str:
        if not self.masks:
            return f"q = (a >> {self.window_bits})" + (f" div {self.period}" if self.period > 1 else "")
        return f"q = ({1 << len(self.masks)}*(a >> {self.window_bits}) + c) div {self.period}"

    def equations(self) -> list[str]:
        lines = [self.formula()]
        for i, mask in enumerate(self.masks):
            lines.append(f"c{i} = {'1 ^ ' * (self.inverted >> i & 1)}{Parity(0, mask)}")
        return lines


@dataclass(frozen=True)
class Parity:
    """One XOR of bits of the local address q and of the physical address a."""

    local: int
    physical: int

    def of(self, local: Numbers, physical: Numbers) -> NDArray[np.uint8]:
        return parity(local, self.local) ^ parity(physical, self.physical)

    def __str__(self) -> str:
        parts = [
            f"parity({name} & 0x{mask:X})" for name, mask in (("q", self.local), ("a", self.physical)) if mask
        ]
        return " ^ ".join(parts) or "0"


@dataclass(frozen=True)
class SetIndex:
    """set = 2^k × (((q >> shift) × 2^u + z) mod modulus) + s, where s is k parities and z is u of them.

    Timing shows only which lines share a set, so the hardware may number the sets differently.
    """

    local: LocalAddress
    bits: tuple[Parity, ...]
    modulus: int = 1
    shift: int = 0
    digit_bits: tuple[Parity, ...] = ()
    digit_inverted: int = 0

    def __post_init__(self) -> None:
        if self.modulus < 1 or self.shift < 0:
            raise ValueError("a set index needs a modulus and a shift")

    @property
    def count(self) -> int:
        return self.modulus << len(self.bits)

    def sets(self, addresses: ArrayLike) -> NDArray[np.int16]:
        physical, local, parities = np.asarray(addresses, np.int64), self.local, self.bits + self.digit_bits
        t, k = len(local.masks), len(self.bits)
        of_physical = looked_up(physical, [*local.masks, *(one.physical for one in parities)])
        of_physical ^= local.inverted | self.digit_inverted << k + t
        windows = narrowed(physical >> local.window_bits, t + max(len(parities) - self.shift, 0))
        q = (windows << t | of_physical & (1 << t) - 1) // local.period
        z_and_s = looked_up(q, [one.local for one in parities]) ^ of_physical >> t
        # With s below the digit, one remainder gives the whole set.
        number = q >> self.shift << len(parities) | z_and_s
        return np.asarray(number - number // self.count * self.count, np.int16)

    def formula(self) -> str:
        if self.modulus == 1:
            return "set = s"
        dividend = f"(q >> {self.shift})"
        if self.digit_bits:
            dividend = f"({1 << len(self.digit_bits)}*{dividend} + z)"
        return f"set = {1 << len(self.bits)}*({dividend} mod {self.modulus}) + s"

    def equations(self) -> list[str]:
        """Returns the whole form as text. a is the physical address, and s0 is bit 0 of s."""
        lines = [self.formula(), *(f"s{i} = {one}" for i, one in enumerate(self.bits))]
        for i, one in enumerate(self.digit_bits):
            lines.append(f"z{i} = {'1 ^ ' * (self.digit_inverted >> i & 1)}{one}")
        return lines + self.local.equations()
