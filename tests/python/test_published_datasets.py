"""The datasets of `vision`, `text` and `audio`, on tiny files in their published layouts."""

import datetime
import fractions
import hashlib
import pickle
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from served_files import serving, tar_of, written, zip_of
from tiny_datasets import HOUSING, MOVIES, SOUNDS, idx, pixels, write_all

import sampan as paddle
from sampan import audio, text
from sampan.dataset.common import Published
from sampan.vision import datasets, transforms


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return write_all(tmp_path_factory.mktemp("published"))


def lists(sample):
    return [np.asarray(part).tolist() for part in sample]


def test_mnist(files, tmp_path):
    data = datasets.MNIST(files["images.gz"], written(tmp_path / "labels", idx(pixels(100) % 10)))
    assert (
        len(data) == 100
        and data[3][0].mode == "L"
        and lists(data[3]) == [pixels(100, 28, 28)[3].tolist(), [pixels(100)[3] % 10]]
    )
    data = datasets.FashionMNIST(
        files["images.gz"], files["labels.gz"], transform=transforms.Transpose(), backend="cv2"
    )
    images, labels = next(iter(paddle.io.DataLoader(data, batch_size=4)))
    assert (images.shape, images.dtype, labels.shape, labels.dtype) == (
        [4, 1, 28, 28],
        paddle.float32,
        [4, 1],
        paddle.int64,
    )
    with pytest.raises(ValueError, match=r"labels\.gz is not an IDX file of images"):
        datasets.MNIST(files["labels.gz"], files["images.gz"])
    with pytest.raises(ValueError, match="cut is cut off"):
        datasets.MNIST(written(tmp_path / "cut", Path(files["images.gz"]).read_bytes()[:-20]), files["labels.gz"])
    with pytest.raises(ValueError, match=r"100 images, but .* 3 labels"):
        datasets.MNIST(files["images.gz"], written(tmp_path / "few", idx(pixels(3))))
    with pytest.raises(FileNotFoundError, match="image_path does not exist"):
        datasets.MNIST(tmp_path / "absent", files["labels.gz"])


def test_cifar(files, tmp_path):
    data = datasets.Cifar10(files["cifar10.tgz"])
    assert [label.item() for _, label in data] == [0, 1, 2, 0, 1]
    np.testing.assert_array_equal(np.asarray(data[4][0]).transpose(2, 0, 1).ravel(), pixels(2, 3072)[1])
    assert len(datasets.Cifar100(files["cifar100.tgz"], "TEST")) == 4
    with pytest.raises(ValueError, match="no train batches of Cifar100"):
        datasets.Cifar100(files["cifar10.tgz"])
    for content, message in ((fractions.Fraction(1), "Fraction, which is refused"), (datetime.date.min, "not a batch")):
        with pytest.raises(ValueError, match=message):
            datasets.Cifar100(written(tmp_path / "other.tgz", tar_of({"train": pickle.dumps(content)})))


def test_a_dataset_is_downloaded_once(files, tmp_path, monkeypatch):
    with serving(tmp_path) as server:
        server.files["/c.tgz"] = archive = Path(files["cifar10.tgz"]).read_bytes()
        published = Published("cifar", f"{server.url}/c.tgz", hashlib.md5(archive).hexdigest())
        monkeypatch.setattr(datasets.Cifar10, "_published", published)
        with pytest.raises(ValueError, match="download is off"):
            datasets.Cifar10(download=False)
        assert [len(datasets.Cifar10(download=download)) for download in (True, True, False)] == [5] * 3
        server.files["/esc.zip"] = Path(files["esc.zip"]).read_bytes()
        for _ in range(2):
            assert len(audio.datasets.ESC50(archive={"url": f"{server.url}/esc.zip", "md5": None})) == 2
        assert server.requests == {"/c.tgz": 1, "/esc.zip": 1} and (tmp_path / "dataset/cifar/c.tgz").exists()


def test_flowers_and_voc(files):
    data = datasets.Flowers(files["flowers.tgz"], files["labels.mat"], files["setid.mat"])
    assert [(image.size, label.tolist()) for image, label in data] == [((5, 6), [102]), ((5, 4), [77])]
    data = pickle.loads(pickle.dumps(datasets.VOC2012(files["voc.tar"], "valid", backend="cv2")))
    assert len(data) == 1 and data[0][0].shape == (5, 6, 3) and data[0][1].tolist() == pixels(5, 6).tolist()


def test_folders(files):
    root = Path(files["tree/b/1.png"]).parents[1]
    for stray in (".ipynb_checkpoints/1.png", "b/._1.png"):
        written(root / stray, b"")
    (root / "b/loop").symlink_to(root / "b")
    data = datasets.DatasetFolder(root)
    assert data.classes == ["a", "b"] and [(image.width, label) for image, label in data] == [(3, 0), (2, 0), (1, 1)]
    assert isinstance(datasets.ImageFolder(root)[0][0], Image.Image)
    assert list(
        datasets.ImageFolder(root, lambda path: Path(path).read_text(), is_valid_file=lambda x: "notes" in x)
    ) == [["text"]]
    with pytest.raises(RuntimeError, match="no files in the subfolders"):
        datasets.DatasetFolder(root / "a/z")


@pytest.mark.parametrize(
    "table", [HOUSING, "\ufeff" + HOUSING.replace("\n", "\r\n\r\n").replace("  ", "\t")], ids=["clean", "windows"]
)
def test_housing(tmp_path, table):
    values = pixels(10, 14) / 4
    features = ((values - values.mean(0)) / np.ptp(values, 0))[:, :13]
    train, test = (text.UCIHousing(written(tmp_path / "housing", table), mode) for mode in ("train", "test"))
    assert (len(train), len(test), test[1][1].tolist()) == (8, 2, [values[9, 13]])
    np.testing.assert_allclose([x for x, _ in train], features[:8], atol=1e-6)


@pytest.mark.parametrize("line", ["CRIM ZN", "1 " * 13, "1,5 " * 14, "nan " * 14])
def test_a_bad_row_is_named(tmp_path, line):
    with pytest.raises(ValueError, match="housing, line 11: expected 14 numbers"):
        text.UCIHousing(written(tmp_path / "housing", HOUSING + line))


def test_an_empty_table_and_a_row_of_totals(tmp_path):
    with pytest.raises(ValueError, match="housing is empty"):
        text.UCIHousing(written(tmp_path / "housing", "\n"))
    written(tmp_path / "meta/esc50.csv", SOUNDS + "Total,6,21,,,,\n")
    with pytest.raises(ValueError, match=r"line 5: .*'Total' is not a WAV file"):
        audio.datasets.ESC50(archive={"url": tmp_path})


def test_imdb_and_treebank(files):
    data = text.Imdb(files["imdb.tgz"], cutoff=1)
    assert data.word_idx == {b"good": 0, b"bad": 1, b"film": 2, "<unk>": 3}
    assert list(map(lists, data)) == [[[3, 0, 2], [0]], [[1, 1, 2], [1]]]
    data = text.Imikolov(files["ptb.tgz"], "NGRAM", 5, "test", 1)
    assert list(data.word_idx) == [b"b", b"<unk>", "<e>", "<s>", b"a", "<unk>"]
    assert list(map(lists, data)) == [[3, 5, 0, 5, 4], [5, 0, 5, 4, 2]]
    assert list(map(lists, text.Imikolov(files["ptb.tgz"], "SEQ", 4, "test", 1))) == [[[3, 4], [4, 2]]]


def test_movielens(files, tmp_path):
    state = np.random.get_state()[1].copy()
    train, test = (text.Movielens(files["movies.zip"], mode, 0.5) for mode in ("train", "test"))
    assert len(train) + len(test) == 12 and len(test) == (np.random.RandomState(0).rand(12) < 0.5).sum()
    assert lists(train[0]) == [[1], [1], [0], [10], [1], [0, 1], [0], [-3]] and "amélie" in train.movie_title_dict
    assert (np.random.get_state()[1] == state).all()
    with pytest.raises(ValueError, match=r"ratings\.dat, line 1: expected user::movie"):
        text.Movielens(written(tmp_path / "m.zip", zip_of(MOVIES | {"ml-1m/ratings.dat": "1::9::5::0"})))


def test_conll(files):
    data = text.Conll05st(*(files[name] for name in ("conll.tgz", "words.txt", "verbs.txt", "roles.txt", "roles.txt")))
    assert list(data.get_dict()[2]) == ["B-A0", "I-A0", "B-A1", "I-A1", "B-V", "I-V", "O"]
    assert lists(data[0]) == [[0, 1, 2, 0], *([n] * 4 for n in (0, 1, 2, 0, 3, 1)), [1] * 4, [0, 1, 4, 2]]
    assert data.predicates == ["eat", "run", "eat"] and data.labels[2] == ["O", "O", "B-V"]


def test_translations(files):
    data = text.WMT14(files["wmt14.tgz"], dict_size=5)
    assert len(data) == 3 and lists(data[0]) == [[0, 3, 4, 2, 1], [0, 2, 3, 4], [2, 3, 4, 1]]
    data = text.WMT16(files["wmt16.tgz"], "val", 5, 4)
    assert lists(data[0]) == [[0, 3, 2, 1], [0, 3], [3, 1]] and data.get_dict("de", reverse=True)[3] == "Katze"
    with pytest.raises(ValueError, match="holds no wmt16/test"):
        text.WMT16(files["wmt16.tgz"], "test", 5, 4)


def test_sounds(files, tmp_path):
    data = audio.datasets.ESC50(split=2, archive={"url": files["esc.zip"]})
    assert data.labels == [0, 14] and data[1][0].tolist() == (pixels(1204).view("<i2") / 2**15).tolist()
    written(tmp_path / "meta/esc50.csv", "\ufeff" + SOUNDS.replace("\n", "\r\n").replace("dog", '"a, b"') + ",,,\r\n")
    assert audio.datasets.ESC50("dev", 2, archive={"url": tmp_path}).labels == [7]
    data = audio.datasets.TESS("train", 3, 1, "mfcc", {"url": files["tess.zip"]}, n_mfcc=5, n_fft=128)
    assert [(feature.shape, label) for feature, label in data] == [([5, 19], 5), ([5, 19], 0)]
    with pytest.raises(ValueError, match="8000 Hz, but sample_rate is 16000"):
        audio.datasets.TESS(archive={"url": files["tess.zip"]}, sample_rate=16000)[0]
