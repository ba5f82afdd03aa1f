import numpy as np
import pytest
import scipy.fft

import sampan as paddle
from op_table.cases import strided

KINDS = ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"]


def signal(rng, kind, shape, single=False):
    values = rng.normal(size=shape)
    if kind not in ("rfft", "ihfft"):
        return (values + 1j * rng.normal(size=shape)).astype("complex64" if single else "complex128")
    return values.astype("float32" if single else "float64")


def assert_matches(got, want):
    assert got.numpy().dtype == want.dtype and got.shape == list(want.shape)
    bound = 20 * np.finfo(want.dtype).eps * np.abs(want).max(initial=0)
    assert np.abs(got.numpy() - want).max(initial=0) <= bound


@pytest.mark.parametrize("kind", KINDS)
def test_random_shapes_axes_and_strides(kind):
    rng = np.random.default_rng(KINDS.index(kind))
    for _ in range(60):
        rank = rng.integers(1, 5)
        axes = [int(axis - rank * rng.integers(2)) for axis in rng.permutation(rank)[: rng.integers(1, rank + 1)]]
        shape = rng.choice([0, 1, 2, 3, 5, 8, 17, 18, 35][: 9 if rank < 4 else 6], rank)
        shape[axes] = np.maximum(shape[axes], 2)
        sizes = rng.integers(1, 13, len(axes)).tolist() if rng.integers(2) else None
        norm = rng.choice(["backward", "forward", "ortho"])
        values = signal(rng, kind, shape, rng.integers(2))
        x = paddle.to_tensor(values)
        got = getattr(paddle.fft, kind + "n")(strided(x) if rng.integers(2) else x, sizes, axes, norm)
        assert_matches(got, getattr(scipy.fft, kind + "n")(values, sizes, axes, norm))


@pytest.mark.parametrize("single", [True, False])
@pytest.mark.parametrize("kind", KINDS[:4])
def test_every_method(kind, single):
    """Each butterfly, grids, and convolutions, along rows and down columns, alone and in batches."""
    rng = np.random.default_rng(0)
    for length in [*range(1, 70), 122, 134, 256, 400, 1009, 61 * 59, 4096, 2 * 4099, 30030]:
        for shape, axis in [([length], 0), ([5, length], 1), ([length, 19 if length < 500 else 2], 0)]:
            values = signal(rng, kind, shape, single)
            got = getattr(paddle.fft, kind)(paddle.to_tensor(values), length, axis)
            assert_matches(got, getattr(scipy.fft, kind)(values, length, axis))


@pytest.mark.parametrize("length", [16, 15, 67, 5000])
def test_signals_do_not_mix(length):
    values = np.random.default_rng(0).normal(size=(20, length)).astype("float32")
    values[3, 2], values[5] = np.nan, values[5] * 1e30
    spectra = paddle.fft.rfft(paddle.to_tensor(values))
    assert spectra[3].isnan().all()
    assert_matches(spectra[4], scipy.fft.rfft(values[4]))
    assert not spectra[4, 0].imag()


def test_frequencies_and_aliases():
    for n in (1, 6, 7):
        np.testing.assert_allclose(paddle.fft.fftfreq(n, 0.5, "float64").numpy(), np.fft.fftfreq(n, 0.5))
        np.testing.assert_allclose(paddle.fft.rfftfreq(n, 3).numpy(), np.fft.rfftfreq(n, 3), rtol=1e-6)
    out = paddle.empty([2, 2], "complex64")
    paddle.fft.fft(input=paddle.to_tensor([[1, 2], [3, 4]]), dim=0, out=out)
    assert out.tolist() == [[4, 6], [-2, -2]]


@pytest.mark.parametrize(
    "name, arguments, cause",
    [
        ("fft", {"n": 0}, "positive"),
        ("fft", {"axis": 2}, "axes"),
        ("ifft", {"norm": "none"}, "norm"),
        ("fftn", {"axes": [0, -2]}, "once"),
        ("rfftn", {"s": [2], "axes": [0, 1]}, "equally long"),
        ("fft2", {"axes": [0]}, "two axes"),
        ("irfft", {}, "length is 0"),
    ],
)
def test_bad_arguments(name, arguments, cause):
    with pytest.raises(ValueError, match=f"^{name}: .*{cause}"):
        getattr(paddle.fft, name)(paddle.ones([3, 1]), **arguments)


@pytest.mark.parametrize("n_fft", [16, 15])
@pytest.mark.parametrize("is_complex", [False, True])
def test_istft_undoes_stft(n_fft, is_complex):
    values = signal(np.random.default_rng(0), "fft" if is_complex else "rfft", (2, 3, 61))
    options = {
        "hop_length": 3,
        "win_length": 12,
        "window": paddle.to_tensor(np.hanning(12)),
        "onesided": not is_complex,
    }
    spectra = paddle.signal.stft(paddle.to_tensor(values), n_fft, **options)
    back = paddle.signal.istft(spectra, n_fft, length=61, return_complex=is_complex, **options)
    np.testing.assert_allclose(back.numpy(), values, atol=1e-12)
    with pytest.raises(ValueError, match=r"istft: .*no weight"):
        paddle.signal.istft(spectra, n_fft, center=False, **options)
