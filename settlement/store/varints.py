"""Whole numbers in as few bytes as they need: seven bits to a byte, the lowest first."""

from io import BytesIO


def pack(number: int) -> bytes:
    packed = bytearray()
    while number >= 0x80:
        packed.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*packed, number])


def read(data: BytesIO) -> int:
    """The next number. Raises `ValueError` if it is cut short or has over 63 bits."""
    number = 0
    for shift in range(0, 63, 7):
        (byte,) = data.read(1)
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            return number
    raise ValueError("the number does not end")
