"""Image transforms on each kind of image, against NumPy, SciPy and closed forms."""

import colorsys
import pickle
import random

import numpy as np
import pytest
import scipy.ndimage
from PIL import Image
from tiny_datasets import encoded, pixels

import sampan as paddle
from sampan.vision import ops
from sampan.vision import transforms as T

PIXELS = pixels(6, 8, 3)
KINDS = {
    "pil": Image.fromarray,
    "array": np.copy,
    "tensor": lambda a: paddle.to_tensor(np.atleast_3d(a).transpose(2, 0, 1)),
}
CORNERS = np.array([[0, 0], [7, 0], [7, 5], [0, 5]])


@pytest.fixture(params=KINDS)
def kind(request):
    return request.param


def applied(transform, kind, array=PIXELS):
    """The result, with channels last."""
    image = KINDS[kind](array)
    result = transform(image)
    assert isinstance(result, type(image))
    return result.numpy().transpose(1, 2, 0) if kind == "tensor" else np.atleast_3d(np.asarray(result))


def padded(array, left, top, right, bottom, *mode, **options):
    return np.pad(array, [(top, bottom), (left, right), (0, 0)], *mode, **options)


def erased(array):
    array[1:3, 2:5] = 9
    return array


EXACT = {
    "hflip": (T.RandomHorizontalFlip(1), lambda a: a[:, ::-1]),
    "vflip": (T.RandomVerticalFlip(1), lambda a: a[::-1]),
    "crop": (lambda x: T.crop(x, 1, 2, 3, 4), lambda a: a[1:4, 2:6]),
    "center": (T.CenterCrop((2, 4)), lambda a: a[2:4, 2:6]),
    "center_larger": (T.CenterCrop((8, 4)), lambda a: padded(a, 0, 1, 0, 1)[:, 2:6]),
    "fill": (T.Pad((1, 2), 200), lambda a: padded(a, 1, 2, 1, 2, constant_values=200)),
    "negative_pad": (T.Pad((-1, 0, 2, -3)), lambda a: padded(a[:3, 1:], 0, 0, 2, 0)),
    **{
        m: (T.Pad((1, 2, 3, 4), 0, m), lambda a, m=m: padded(a, 1, 2, 3, 4, m))
        for m in ("edge", "reflect", "symmetric")
    },
    "resize": (T.Resize(12, "nearest"), lambda a: a.repeat(2, 0).repeat(2, 1)),
    "erase": (lambda x: T.erase(x, 1, 2, 2, 3, 9), lambda a: erased(a.copy())),
    "shift": (
        lambda x: T.affine(x, 0, (2, 1), 1, 0, fill=7),
        lambda a: padded(a, 2, 1, 0, 0, constant_values=7)[:6, :8],
    ),
    "perspective": (
        lambda x: T.perspective(x, CORNERS, CORNERS + [1, 0], fill=7),
        lambda a: padded(a, 1, 0, 0, 0, constant_values=7)[:, :8],
    ),
    "brightness": (T.BrightnessTransform((2, 2)), lambda a: (a * 2.0).clip(0, 255)),
    "no_jitter": (lambda x: T.adjust_saturation(T.adjust_contrast(T.ColorJitter()(x), 1), 1), lambda a: a),
}


@pytest.mark.parametrize("name", EXACT)
@pytest.mark.parametrize("array", [PIXELS, PIXELS[..., 0]], ids=["rgb", "gray"])
def test_exact_results(kind, name, array):
    transform, expected = EXACT[name]
    result = applied(transform, kind, array)
    assert result.dtype == np.uint8
    np.testing.assert_allclose(result, expected(np.atleast_3d(array)), atol=name == "no_jitter")


def test_rotation(kind):
    half = 0.5 if kind == "array" else 0  # OpenCV's pixels are centred on whole numbers
    turned = applied(lambda x: T.rotate(x, 90, center=(3 - half, 3 - half)), kind, PIXELS[:, :6])
    np.testing.assert_array_equal(turned, np.rot90(PIXELS[:, :6]))
    assert applied(T.RandomRotation((90, 90), expand=True), kind).shape == (8, 6, 3)
    assert applied(lambda x: T.rotate(x, 45, expand=True, fill=[1, 2, 3]), kind)[0, 0].tolist() == [1, 2, 3]


def test_affine_of_a_batch_is_scipys_and_has_a_gradient():
    image = np.random.default_rng(0).random((9, 12))
    batch = paddle.to_tensor(np.stack([image, 2 * image])[:, None], stop_gradient=False)
    result = T.affine(batch, 30, (1, 0), 2, 0, "bilinear", center=(5, 4))
    matrix = np.array([[3**0.5, -1], [1, 3**0.5]]) / 4
    expected = scipy.ndimage.affine_transform(image, matrix, [3.5, 4.5] - matrix @ [3.5, 5.5], order=1)
    np.testing.assert_allclose(result.numpy()[:, 0], [expected, 2 * expected], atol=1e-12)
    result.sum().backward()
    assert batch.grad.sum().item() == pytest.approx(2 * image.size)


def test_colours(kind):
    hsv = [colorsys.rgb_to_hsv(*color) for color in PIXELS.reshape(-1, 3).astype(float)]
    turn = -0.2 if kind == "array" else 0.2  # arrays are taken as BGR
    expected = np.reshape([colorsys.hsv_to_rgb((h + turn) % 1, s, v) for h, s, v in hsv], PIXELS.shape)
    np.testing.assert_allclose(
        applied(lambda x: T.adjust_hue(x, 0.2), kind), expected, atol=1 if kind == "tensor" else 12
    )
    np.testing.assert_allclose(
        applied(T.Grayscale(3), kind), (PIXELS @ [[0.299], [0.587], [0.114]]).repeat(3, 2), atol=1.1
    )
    assert np.ptp(applied(lambda x: T.adjust_saturation(x, 0), kind), 2).max() == 0
    assert np.ptp(applied(lambda x: T.adjust_contrast(x, 0), kind)) == 0


def test_to_tensor_and_normalize():
    for image in (PIXELS, Image.fromarray(PIXELS)):
        result = T.Compose([T.ToTensor(), T.Normalize([0, 0.5, 1], 2, to_rgb=True)])(image)
        assert result.dtype == paddle.float32
        np.testing.assert_allclose(
            result.numpy().transpose(1, 2, 0), (PIXELS[..., ::-1] / 255 - [0, 0.5, 1]) / 2, atol=1e-6
        )
    digit = T.Normalize([127.5], [127.5])(Image.fromarray(PIXELS[..., 0]))
    np.testing.assert_allclose(digit, T.Transpose()(PIXELS[..., 0]) / 127.5 - 1, atol=1e-6)


def test_random_transforms_repeat_from_a_seed_and_pickle(kind):
    steps = [
        T.RandomCrop(9, 1, True),
        T.RandomAffine(20, (0.1, 0.1), (0.9, 1.1), 5),
        T.RandomPerspective(1),
        T.ColorJitter(0.4, 0.4, 0.4, 0.1),
        T.RandomResizedCrop((5, 7)),
        T.RandomErasing(1, value=(1, 2, 3)),
    ]
    results = []
    for seed in (0, 0, 1):
        random.seed(seed)
        np.random.seed(seed)
        results.append(applied(pickle.loads(pickle.dumps(T.Compose(steps))), kind).tolist())
    assert results[0] == results[1] != results[2] and np.shape(results) == (3, 5, 7, 3)


def test_keys():
    class Shift(T.BaseTransform):
        def _get_params(self, inputs):
            return len(inputs)

        def _apply_mask(self, mask):
            return mask + self.params

    assert Shift(("mask", "mask"))((1, 2, "label")) == (4, 5, "label")
    with pytest.raises(NotImplementedError, match="_apply_boxes"):
        T.Resize(3, keys=["image", "boxes"])((PIXELS, []))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: T.hflip([1]), "hflip: expected a PIL image"),
        (lambda: T.resize(PIXELS, 4, "box"), "resize: interpolation is 'box'"),
        (lambda: T.resize(PIXELS, (0, 4)), "must be positive"),
        (lambda: T.RandomCrop(7)(PIXELS), r"at most the image's \(6, 8\)"),
        (lambda: T.Normalize([0, 0, 0])(PIXELS), "6 channels as CHW"),
        (lambda: T.ColorJitter(hue=0.6), "HueTransform: value is 0.6"),
        (lambda: T.RandomErasing(2), "prob is 2"),
        (lambda: ops.decode_jpeg(paddle.zeros([9], "uint8")), "decode_jpeg: x is not a whole JPEG"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_reading_files(tmp_path):
    (path := tmp_path / "图.jpg").write_bytes(encoded(PIXELS, "JPEG"))
    expected = np.asarray(paddle.vision.image_load(path))
    for tensor in (ops.decode_jpeg(ops.read_file(path)), paddle.vision.image_load(path, "tensor")):
        np.testing.assert_array_equal(tensor.numpy(), expected.transpose(2, 0, 1))
    np.testing.assert_allclose(paddle.vision.image_load(path, "cv2")[..., ::-1], expected, atol=2)
    assert ops.decode_jpeg(ops.read_file(path), "gray").shape == [1, 6, 8]
