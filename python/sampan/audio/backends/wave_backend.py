"""WAV files of integer samples."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import wave
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np

import sampan
from sampan._C import Tensor
from sampan.framework.atomic_file import replacing

PathOrStream = str | os.PathLike[str] | BinaryIO

_ENCODINGS = {8: "PCM_U", 16: "PCM_S", 24: "PCM_S", 32: "PCM_S"}


@dataclasses.dataclass
class AudioInfo:
    """What the header of a sound file says."""

    sample_rate: int
    num_samples: int
    num_channels: int
    bits_per_sample: int
    encoding: str


@contextlib.contextmanager
def _opened(operation: str, source: Any) -> Iterator[tuple[wave.Wave_read, AudioInfo]]:
    try:
        with wave.open(os.fspath(source) if isinstance(source, os.PathLike) else source, "rb") as file:
            if (bits := 8 * file.getsampwidth()) not in _ENCODINGS:
                raise wave.Error(f"samples of {bits} bits")
            yield file, AudioInfo(file.getframerate(), file.getnframes(), file.getnchannels(), bits, _ENCODINGS[bits])
    except wave.Error as error:
        raise NotImplementedError(f"audio.{operation}: {source} is not a WAV file of plain PCM ({error})") from error
    except EOFError as error:
        raise ValueError(f"audio.{operation}: {source} is cut off") from error


def info(filepath: PathOrStream) -> AudioInfo:
    """The rate, length, channels and sample format of a file."""
    with _opened("info", filepath) as (_, header):
        return header


def load(
    filepath: PathOrStream,
    frame_offset: int = 0,
    num_frames: int = -1,
    normalize: bool = True,
    channels_first: bool = True,
) -> tuple[Tensor, int]:
    """The float32 samples [channels, time] of a file, and their rate. `normalize` scales them to lie from -1 to 1."""
    if frame_offset < 0 or num_frames < -1:
        raise ValueError(f"audio.load: cannot read {num_frames} frames from frame {frame_offset}")
    with _opened("load", filepath) as (file, header):
        start, width = min(frame_offset, header.num_samples), header.bits_per_sample // 8
        count = header.num_samples - start if num_frames == -1 else min(num_frames, header.num_samples - start)
        if start:
            file.setpos(start)
        data = file.readframes(count)
        if len(data) != count * width * header.num_channels:
            raise EOFError
    if width == 3:
        integers = np.pad(np.frombuffer(data, np.uint8).reshape(-1, 3), [(0, 0), (1, 0)]).view("<i4") >> 8
    else:
        integers = np.frombuffer(data, np.uint8 if width == 1 else f"i{width}")
    samples = integers.astype(np.float32).reshape(count, header.num_channels)
    if width == 1:
        samples -= 128
    if normalize:
        samples /= 2 ** (header.bits_per_sample - 1)
    return sampan.to_tensor(samples.T if channels_first else samples), header.sample_rate


def save(
    filepath: PathOrStream,
    src: Tensor,
    sample_rate: int,
    channels_first: bool = True,
    encoding: str | None = None,
    bits_per_sample: int | None = 16,
) -> None:
    """Writes samples [channels, time] in 16 bits. Floats are clipped to [-1, 1]; integers keep their values."""
    if encoding not in (None, "PCM_S", "PCM_16") or bits_per_sample not in (None, 16):
        raise ValueError(f"audio.save: cannot write {encoding or 'PCM_S'} of {bits_per_sample} bits, only PCM_S of 16")
    if src.ndim != 2 or not 0 < src.shape[0 if channels_first else 1] < 2**15:
        raise ValueError(
            f"audio.save: src is {src.shape}; it must be {'[channels, time]' if channels_first else '[time, channels]'}"
        )
    if not sample_rate > 0:
        raise ValueError(f"audio.save: sample_rate is {sample_rate}; it must be positive")
    samples = src.astype("float64").numpy() * (2**15 if src.is_floating_point() else 1)
    if np.isnan(samples).any():
        raise ValueError("audio.save: src holds NaN")
    frames = (samples.T if channels_first else samples).clip(-(2**15), 2**15 - 1).astype(np.int16)
    target = replacing(filepath) if isinstance(filepath, str | os.PathLike) else contextlib.nullcontext(filepath)
    with target as stream, wave.open(stream, "wb") as file:
        file.setparams((frames.shape[1], 2, sample_rate, len(frames), "NONE", ""))
        file.writeframes(frames.tobytes())
