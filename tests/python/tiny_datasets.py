"""A few samples in the published layout of each dataset."""

import gzip
import io
import pickle
import struct
import wave

import numpy as np
import scipy.io
from PIL import Image
from served_files import as_bytes, tar_of, written, zip_of


def pixels(*shape):
    return np.random.default_rng(shape).integers(0, 256, shape, np.uint8)


def encoded(array, kind="PNG"):
    Image.fromarray(array).save(stream := io.BytesIO(), kind)
    return stream.getvalue()


def idx(array):
    return bytes([0, 0, 8, array.ndim]) + struct.pack(f">{array.ndim}I", *array.shape) + array.tobytes()


def matlab(**rows):
    scipy.io.savemat(stream := io.BytesIO(), rows)
    return stream.getvalue()


def wav(frames, width=2, channels=1, rate=8000):
    with wave.open(stream := io.BytesIO(), "wb") as file:
        file.setparams((channels, width, rate, 0, "NONE", ""))
        file.writeframes(frames)
    return stream.getvalue()


class Python2Pickler(pickle._Pickler):
    """It had one kind of string, and wrote the published CIFAR files."""

    def save(self, value, *others):
        if not isinstance(value, str | bytes):
            return super().save(value, *others)
        return self.write(pickle.BINSTRING + struct.pack("<i", len(value)) + as_bytes(value))


def cifar_batch(count, key="labels"):
    Python2Pickler(stream := io.BytesIO(), 2).dump({"data": pixels(count, 3072), key: list(range(count))})
    return stream.getvalue()


HOUSING = "".join(" " + "  ".join(f"{value / 4:.2f}" for value in row) + "\n" for row in pixels(10, 14))
PAIRS = "a cat sat\teine Katze saß\na dog\tein Hund\nno translation\nthe cat\tdie Katze\n"
MOVIES = {
    "ml-1m/movies.dat": "1::Amélie (2001)::Comedy|Drama\n2::Big Fish (2003)::Drama\n".encode("latin1"),
    "ml-1m/users.dat": "1::F::1::10::48067\n2::M::56::16::70072\n",
    "ml-1m/ratings.dat": "".join(f"{1 + n % 2}::{1 + n // 2 % 2}::{1 + n % 5}::97830\n" for n in range(12)),
}
CONLL = {
    "conll05st-release/test.wsj/words/test.wsj.words.gz": "The\ncat\nate\nfish\n\nYes\n\nRun\nand\neat\n\n",
    "conll05st-release/test.wsj/props/test.wsj.props.gz": "- (A0*\n- *)\neat (V*)\n- (A1*)\n\n-\n\n"
    "run (V*) *\n- * *\neat * (V*)\n\n",
}
SOUNDS = "filename,fold,target,category,esc10,src_file,take\n" + "".join(
    f"{n}.wav,{n + 1},{7 * n},dog,True,1,A\n" for n in range(3)
)


def write_all(folder):
    """The path of each file that it writes."""
    voc = {f"ImageSets/Segmentation/{name}.txt": text for name, text in (("trainval", "a\nb\n"), ("val", "b\n"))}
    for height, name in enumerate("ab", 4):
        voc[f"JPEGImages/{name}.jpg"] = encoded(pixels(height, 6, 3), "JPEG")
        voc[f"SegmentationClass/{name}.png"] = encoded(pixels(height, 6))
    reviews = {
        "train/neg/1": "Bad, bad film!",
        "train/pos/2": "A good FILM.\n",
        "test/pos/3": "good good",
        "train/unsup/4": "a a",
    }
    treebank = {"train": " a b <unk> \n b a b \n", "valid": " b c b <unk> <unk> <unk> \n", "test": " c b d a \n a \n"}
    sound = {n: wav(pixels(1200 + 2 * n).tobytes()) for n in range(3)}
    files = {
        "images.gz": gzip.compress(idx(pixels(100, 28, 28))),
        "labels.gz": gzip.compress(idx(pixels(100) % 10)),
        "cifar10.tgz": tar_of(
            {"c/data_batch_2": cifar_batch(2), "c/data_batch_1": cifar_batch(3), "c/test_batch": cifar_batch(1)}
        ),
        "cifar100.tgz": tar_of({"c/train": cifar_batch(2, "fine_labels"), "c/test": cifar_batch(4, "fine_labels")}),
        "flowers.tgz": tar_of({f"jpg/image_{n:05}.jpg": encoded(pixels(n + 3, 5, 3), "JPEG") for n in (1, 2, 3)}),
        "labels.mat": matlab(labels=[77, 5, 102]),
        "setid.mat": matlab(tstid=[3, 1], trnid=[2], valid=[1]),
        "voc.tar": tar_of({f"VOCdevkit/VOC2012/{name}": data for name, data in voc.items()}, "w"),
        **{f"tree/{name}": encoded(pixels(2, n, 3)) for n, name in enumerate(["b/1.png", "a/z/2.PNG", "a/3.png"], 1)},
        "tree/a/notes.txt": "text",
        "housing.data": HOUSING,
        "imdb.tgz": tar_of({f"aclImdb/{name}.txt": text for name, text in reviews.items()}),
        "ptb.tgz": tar_of({f"./simple-examples/data/ptb.{name}.txt": text for name, text in treebank.items()}),
        "movies.zip": zip_of(MOVIES),
        "conll.tgz": tar_of({name: gzip.compress(text.encode()) for name, text in CONLL.items()}),
        "words.txt": "<unk>\ncat\nate\neos\nbos\neat\n",
        "verbs.txt": "run\neat\n",
        "roles.txt": "B-A0\nI-A0\nB-V\nB-A1\nO\n",
        "wmt14.tgz": tar_of(
            {
                "w/src.dict": "<s>\n<e>\n<unk>\na\ncat\ndog\n",
                "w/trg.dict": "<s>\n<e>\n<unk>\nKatze\nsaß\n",
                "w/train/train": PAIRS + "a " * 79 + "\tb\n",
            }
        ),
        "wmt16.tgz": tar_of({"wmt16/train": PAIRS, "wmt16/val": "a bird\tKatze\n"}),
        "esc.zip": zip_of(
            {"ESC-50-master/meta/esc50.csv": SOUNDS, **{f"ESC-50-master/audio/{n}.wav": sound[n] for n in sound}}
        ),
        "tess.zip": zip_of(
            {
                f"TESS_Toronto_emotional_speech_set/x/OAF_{n}_{mood}.wav": sound[n]
                for n, mood in enumerate(["sad", "ps", "angry"])
            }
        ),
    }
    return {name: written(folder / name, data) for name, data in files.items()}
