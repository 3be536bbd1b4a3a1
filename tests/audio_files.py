"""Writers for the audio that soundfile does not write: FFmpeg's containers, and SPHERE compressed with shorten."""

from fractions import Fraction

import av
import numpy as np

DIFF0, DIFF1, DIFF2, DIFF3, QUIT, BLOCK_SIZE, BIT_SHIFT, LPC, ZERO = range(9)
LPC_WEIGHTS = [45, -20, 3]  # thirty-seconds


def write_media(path, samples, rate, codec, container=None, video=False, delay=0, options=None):
    """`samples` are (samples, channels), and start `delay` samples after the picture."""
    layout = "mono" if samples.shape[1] == 1 else "stereo"
    with path.open("wb") as file, av.open(file, "w", format=container, container_options=options or {}) as output:
        picture = output.add_stream("mpeg4", rate=5, width=16, height=16) if video else None
        sound = output.add_stream(codec, rate=rate, layout=layout)
        for index in range(5 * len(samples) // rate if video else 0):
            frame = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8), format="rgb24")
            frame.pts = index
            output.mux(picture.encode(frame))
        frame = av.AudioFrame.from_ndarray(samples.astype(np.float32).reshape(1, -1), format="flt", layout=layout)
        frame.sample_rate, frame.pts, frame.time_base = rate, delay, Fraction(1, rate)
        output.mux([*sound.encode(frame), *sound.encode(None), *(picture.encode(None) if video else ())])
    return path


def rice(value, width):
    return "0" * (value >> width) + "1" + (f"{value % (1 << width):0{width}b}" if width else "")


def signed(value, width):
    return rice(2 * value if value >= 0 else -2 * value - 1, width + 1)


def number(value):
    return rice(value.bit_length(), 2) + rice(value, value.bit_length())


def prediction(command, past, mean, version):
    a, b, c = past[:-4:-1]
    linear = sum(weight * (value - mean) for weight, value in zip(LPC_WEIGHTS, (a, b, c), strict=True))
    return {
        DIFF0: mean,
        DIFF1: a,
        DIFF2: 2 * a - b,
        DIFF3: 3 * a - 3 * b + c,
        LPC: (linear + 32 * (version - 1)) // 32 + mean,
    }[command]


def shorten(values, kind=5, version=2, block=256, shift=0, commands=(DIFF0, DIFF1, DIFF2, DIFF3, LPC)):
    """`values` are (samples, channels) integers, already less `shift` bits. Blocks take the commands in turn."""
    channels, rounding, mean_shift = values.shape[1], version - 1, shift * (version - 1)
    bits = [*map(number, [kind, channels, block, 3, 4, 0]), rice(BIT_SHIFT, 2), rice(shift, 2)]
    pasts, means = [[0] * 3 for _ in range(channels)], [[0] * 4 for _ in range(channels)]
    for index, start in enumerate(range(0, len(values), block)):
        rows = values[start : start + block].T.tolist()
        if len(rows[0]) < block:
            bits += rice(BLOCK_SIZE, 2), number(len(rows[0]))
        for row, past, earlier in zip(rows, pasts, means, strict=True):
            command = commands[index % len(commands)] if any(row) else ZERO
            mean, errors = int((sum(earlier[-4:]) + 2 * rounding) / 4) >> mean_shift, []
            for value in row:
                errors += [value - prediction(command, past, mean, version)] if command != ZERO else []
                past.append(value)
            bits.append(rice(command, 2))
            if errors:
                width = (sum(map(abs, errors)) // len(errors)).bit_length()
                bits.append(rice(width, 3))
                bits += [rice(3, 2), *(signed(weight, 5) for weight in LPC_WEIGHTS)] * (command == LPC)
                bits += [signed(error, width) for error in errors]
            earlier.append(int((sum(row) + len(row) // 2 * rounding) / len(row)) << mean_shift)
    text = "".join(bits) + rice(QUIT, 2)
    text += "0" * (-len(text) % 32)
    return b"ajkg" + bytes([version]) + int(text, 2).to_bytes(len(text) // 8)


def write_shortened(path, values, rate=16000, **options):
    is_ulaw = options.get("kind") in (0, 8)
    coding = f"{'ulaw' if is_ulaw else 'pcm'},embedded-shorten-v2.00"
    fields = f"channel_count -i {values.shape[1]}\nsample_count -i {len(values)}\nsample_rate -i {rate}\n"
    fields += f"sample_n_bytes -i {2 - is_ulaw}\nsample_byte_format -s2 01\nsample_coding -s{len(coding)} {coding}\n"
    path.write_bytes(f"NIST_1A\n   1024\n{fields}end_head\n".encode().ljust(1024) + shorten(values, **options))
    return path
