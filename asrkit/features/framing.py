"""Where frames lie in a waveform: 25 ms long, every 10 ms."""

from typing import NamedTuple

FRAMES_PER_SECOND = 100
PREEMPHASIS = 0.97


class Framing(NamedTuple):
    """In samples."""

    length: int
    shift: int

    @classmethod
    def at(cls, sample_rate: int) -> Framing:
        return cls(sample_rate * 25 // 1000, sample_rate // FRAMES_PER_SECOND)

    @property
    def fft_size(self) -> int:
        return 1 << (self.length - 1).bit_length()
