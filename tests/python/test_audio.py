"""Windows, spectral features and WAV files, against SciPy and closed forms."""

import io

import numpy as np
import pytest
import scipy.fft
import scipy.io.wavfile
import scipy.signal
from tiny_datasets import wav

import sampan as paddle
from sampan import audio
from sampan.audio import functional as F

WINDOWS = ["bartlett", "blackman", "bohman", "cosine", "hamming", "hann", "nuttall", "taylor", "triang", "tukey"]
WINDOWS += [("exponential", None, 2.0), ("gaussian", 2.0), ("general_gaussian", 1.5, 2.0), ("kaiser", 7.0)]
WINDOWS += [("general_hamming", 0.6), ("taylor", 5, 40, False), ("tukey", 0), ("tukey", 0.3), ("tukey", 2)]


@pytest.mark.parametrize("window", WINDOWS, ids=str)
def test_windows(window):
    for length in (1, 2, 8, 9):
        for periodic in (True, False):
            expected = scipy.signal.get_window(window, length, periodic)
            np.testing.assert_allclose(F.get_window(window, length, periodic).numpy(), expected, atol=1e-14)


def test_named_windows():
    np.testing.assert_allclose(paddle.hamming_window(5, False, 0.6, 0.3).numpy(), [0.3, 0.6, 0.9, 0.6, 0.3], atol=1e-7)
    assert not paddle.hann_window(4, requires_grad=True).stop_gradient
    with pytest.raises(ValueError, match="get_window: the kaiser window needs parameters"):
        F.get_window("kaiser", 4)


@pytest.mark.parametrize(
    ("htk", "mels"), [(False, [0, 3, 15, 42]), (True, 2595 * np.log10([1, 9 / 7, 17 / 7, 71 / 7]))]
)
def test_mel_scale(htk, mels):
    hertz = paddle.to_tensor([0, 200, 1000, 6400], "float64", stop_gradient=False)
    np.testing.assert_allclose(F.hz_to_mel(hertz, htk).numpy(), mels)
    assert F.hz_to_mel(6400, htk) == pytest.approx(mels[3]) and isinstance(F.mel_to_hz(3, htk), float)
    F.mel_to_hz(F.hz_to_mel(hertz, htk), htk).sum().backward()
    np.testing.assert_allclose(hertz.grad.numpy(), 1)


def test_filters():
    assert F.fft_frequencies(8, 4).tolist() == F.fft_frequencies(8, 5).tolist() == [0, 2, 4]
    np.testing.assert_allclose(F.compute_fbank_matrix(8000, 8000, 10).sum(1).numpy(), 1, rtol=1e-4)
    np.testing.assert_allclose(F.compute_fbank_matrix(8000, 64, 10, norm=2).square().sum(1).numpy(), 1, rtol=1e-6)
    np.testing.assert_allclose(F.compute_fbank_matrix(800, 8, 1, norm=None).numpy(), [[0, 0.5, 1, 0.5, 0]], atol=1e-7)
    for norm in (None, "ortho"):
        np.testing.assert_allclose(
            F.create_dct(3, 5, norm).numpy(), scipy.fft.dct(np.eye(5), norm=norm)[:, :3], atol=1e-6
        )
    np.testing.assert_allclose(
        F.power_to_db(paddle.to_tensor([0, 10, 1e4]), 10, top_db=50).numpy(), [-20, 0, 30], atol=1e-5
    )


def test_features():
    signal = np.random.default_rng(0).normal(size=(2, 200))
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(signal, [(0, 0), (32, 32)], "reflect"), 64, 1)[:, ::16]
    magnitudes = abs(np.fft.rfft(frames * scipy.signal.get_window("hann", 64))).swapaxes(1, 2)
    x = paddle.to_tensor(signal, stop_gradient=False)
    np.testing.assert_allclose(audio.features.Spectrogram(64, 16, dtype="float64")(x).numpy(), magnitudes, atol=1e-12)
    mels = F.compute_fbank_matrix(8000, 64, 8, 50, dtype="float64").numpy() @ magnitudes**2
    layer = audio.features.MFCC(8000, 5, 64, n_mels=8, dtype="float64")
    np.testing.assert_allclose(
        layer(x).numpy(), scipy.fft.dct(10 * np.log10(mels), axis=1, norm="ortho")[:, :5], atol=1e-9
    )
    # A gain g adds 20 log10(g) to each band, so sqrt(8) times that to the first coefficient of each frame.
    layer(x)[:, 0].sum().backward()
    assert (x.grad * x).sum().item() == pytest.approx(2 * 13 * 8**0.5 * 20 / np.log(10))


def test_saving_clips_and_loading_seeks(tmp_path):
    audio.save(path := tmp_path / "a.wav", paddle.to_tensor([[0, 0.5, 1], [-2, -0.25, 0]], "float64"), 8000)
    assert scipy.io.wavfile.read(path)[1].tolist() == [[0, -32768], [16384, -8192], [32767, 0]]
    assert audio.info(path) == audio.backends.wave_backend.AudioInfo(8000, 3, 2, 16, "PCM_S")
    samples, rate = audio.load(path, 1, normalize=False, channels_first=False)
    assert (samples.tolist(), rate) == ([[16384, -8192], [32767, 0]], 8000)
    assert audio.load(path, 1, 1)[0].tolist() == [[0.5], [-0.25]] and audio.load(path, 9)[0].shape == [2, 0]
    with pytest.raises(ValueError, match="NaN"):
        audio.save(path, paddle.full([1, 2], np.nan), 8000)
    with pytest.raises(ValueError, match="cut off"):
        audio.load(io.BytesIO(path.read_bytes()[:-1]))
    with pytest.raises(NotImplementedError, match="not a WAV file"):
        audio.load(io.BytesIO(b"ID3" + bytes(99)))


@pytest.mark.parametrize("width", [1, 2, 3, 4])
def test_sample_widths(width):
    frames = b"".join(bytes(width - 1) + bytes([top ^ (128 if width == 1 else 0)]) for top in (128, 0, 64))
    assert audio.load(io.BytesIO(wav(frames, width)))[0].tolist() == [[-1, 0, 0.5]]
