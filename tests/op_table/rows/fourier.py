import numpy as np
import scipy.fft

import sampan as paddle
from op_table import Row, uniform
from op_table.row import COMPLEX, WIDE_FLOATS


def transform(label, shape, *arguments):
    name = label.split("/")[0]
    return Row(
        label,
        lambda x: getattr(paddle.fft, name)(x, *arguments),
        lambda x: getattr(scipy.fft, name)(x, *arguments),
        [uniform(*shape)],
        dtypes=WIDE_FLOATS if name.startswith(("rfft", "ihfft")) else WIDE_FLOATS + COMPLEX,
    )


def frames(x, length, hop):
    return np.lib.stride_tricks.sliding_window_view(x, length, -1)[..., ::hop, :].mT


def stft(x, window):
    windowed = frames(np.pad(x, [(0, 0), (4, 4)], "reflect"), 8, 3) * np.pad(window, 1)[:, None]
    return (np.fft.fft if np.iscomplexobj(x) else np.fft.rfft)(windowed, axis=-2, norm="ortho")


def overlap_add(x, hop):
    count = x.shape[-1]
    return sum(np.pad(x[..., k], [(0, 0), (k * hop, (count - 1 - k) * hop)]) for k in range(count))


def istft(x, window):
    weights = overlap_add(np.tile(window[None, :, None] ** 2, x.shape[-1]), 2)
    return (overlap_add(np.fft.irfft(x, axis=-2) * window[:, None], 2) / weights)[:, 4:-4]


ROWS = [
    transform("fft", (3, 6)),
    transform("fft/padded", (5, 3), 7, 0, "ortho"),
    transform("ifft", (3, 6), 4, -1, "forward"),
    transform("rfft", (3, 6)),
    transform("rfft/odd", (2, 5, 3), None, 1, "forward"),
    transform("irfft", (3, 4)),
    transform("irfft/odd", (3, 4), 7, -1, "ortho"),
    transform("hfft", (3, 4), 5),
    transform("ihfft", (3, 6)),
    transform("fft2", (2, 3, 4)),
    transform("ifftn", (2, 3, 4), (3, 2), (2, 0)),
    transform("rfftn", (2, 3, 4)),
    transform("irfft2", (2, 3, 4), (4, 5)),
    transform("hfftn", (2, 3, 4), None, (2, 1), "ortho"),
    transform("ihfft2", (2, 3, 4)),
    transform("fftshift", (3, 4)),
    transform("ifftshift", (3, 5), 1),
    Row("frame", lambda x: paddle.signal.frame(x, 4, 2), lambda x: frames(x, 4, 2), [uniform(2, 9)]),
    Row("overlap_add", lambda x: paddle.signal.overlap_add(x, 2), lambda x: overlap_add(x, 2), [uniform(2, 4, 3)]),
    Row(
        "stft",
        lambda x, window: x.stft(8, 3, 6, window, normalized=True),
        stft,
        [uniform(2, 14), uniform(6)],
        dtypes=WIDE_FLOATS + COMPLEX,
    ),
    Row(
        "istft",
        lambda real, imag, window: paddle.complex(real, imag).istft(8, 2, window=window),
        lambda real, imag, window: istft(real + 1j * imag, window),
        [uniform(2, 5, 4), uniform(2, 5, 4), uniform(8, low=0.5)],
        dtypes=WIDE_FLOATS,
    ),
]
