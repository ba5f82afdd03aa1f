"""Calls of Paddle's API that models make. As a script on real Paddle, this exports each into the folder it is given.

x and y are images of 8 channels whose other sizes are unknown, m and n matrices of 6 columns, s a batch of square
matrices, `ids` are sorted row numbers, and `pair` gives sizes that only the data tells.
"""

import re
import sys
from pathlib import Path

import numpy as np

# The declared shape, and the shape of a random sample or else its integers.
INPUTS = {
    "x": ([None, 8, None, None], (4, 8, 6, 10)),
    "y": ([None, 8, None, None], (4, 8, 6, 10)),
    "m": ([None, 6], (4, 6)),
    "n": ([None, 6], (4, 6)),
    "s": ([None, 5, 5], (3, 5, 5)),
    "ids": ([None], [0, 1, 1, 3]),
    "pair": ([2], [0, 1]),
}
EXPRESSIONS = """
m.asinh(), (m.abs() + 1).acosh(), m.tanh().atanh(), m.sigmoid().logit(0.2), m.angle(), P.copysign(m, n), P.stanh(m)
P.heaviside(m.round(), n), P.equal_all(m, n), P.equal_all(m, m), F.rrelu(m, training=False), m.frac(), m.nan_to_num()
P.divide(m, n, rounding_mode="trunc"), P.hypot(m, n), P.logaddexp(m, n), m.sgn(), m.deg2rad(), m.sinc()
F.glu(m), F.swiglu(m), F.swiglu(m, n), F.maxout(x, 2)
x.var([0, 2]), x.std(1, keepdim=True), m.var(unbiased=False), m.log().nansum(1), m.log().nanmean(), m.count_nonzero(1)
*m.kthvalue(2), *m.kthvalue(3, 0, True)
m.median(), m.median(1), *m.median(0, True, "min"), x.median(2, True)
P.dist(m, n, 3), m.renorm(2, 0, 2.0), m.trace(1), s.trace(0, 1, 2), m.diff()
F.cosine_similarity(m, n), F.pairwise_distance(m, n), P.cdist(m, n), F.normalize(x, 1), P.nn.clip.clip_by_norm(m, 2.0)
P.bincount(ids), P.bincount(ids, m[:, 0], 7), P.bucketize(m, P.to_tensor([-1.0, 0, 1]))
*m.round().cummax(1), *m.cummin(-1, "int32"), m.histogram(5), m.histogram(4, -1, 1, n)
*P.unique_consecutive(ids, True, True)
x[:1].mean([2, 3], True).squeeze(), x.squeeze([0, 1]), x[:, :, :1].squeeze([-1, -2]), ids << ids, (-9 * ids) >> ids
*[f(m, ids) for f in (G.segment_sum, G.segment_mean, G.segment_max, G.segment_min)]
*[G.send_u_recv(m, ids, ids.flip(0), kind) for kind in ("sum", "mean", "max", "min")]
P.baddbmm(s, s, s, 0.5, 2.0), P.linalg.multi_dot([m, n.T, m]), P.kron(m, n[0]), P.kron(m, s), P.outer(m[0], n[:, 0])
P.cross(m[:, :3], n[:, 3:]), F.bilinear(m, n, x[:2, 0, :6, :6].reshape([2, 6, 6]), m[0, :2][None])
s.inverse(), P.linalg.det(s[0]), P.linalg.solve(s, s[..., :2] + 1), P.linalg.solve(s, s[0, 0]), s[0].matrix_power(-3)
F.linear(m, n.T, n[:, 0]), P.compat.nn.functional.linear(m, n, n[:, 0])
P._C_ops.spectral_norm(m[:4], n[:4, 0], n[0], 0, 2, 1e-12)
F.affine_grid(m.reshape([-1, 2, 3]), P.shape(x)), F.affine_grid(m.reshape([-1, 2, 3]), [4, 1, 3, 2], False)
F.affine_grid(m.reshape([2, 3, 4]), [2, 1, 2, 3, 4])
F.pixel_unshuffle(x.reshape([-1, 8, 6, 10]), 2), F.pixel_unshuffle(x.reshape([-1, 8, 6, 10]), 2, "NHWC")
F.channel_shuffle(x, 2), F.channel_shuffle(x.transpose([0, 2, 3, 1]), 4, "NHWC")
F.temporal_shift(x, 2), F.temporal_shift(x, 4, 0.2), F.temporal_shift(x.transpose([0, 2, 3, 1]), 2, data_format="NHWC")
F.unfold(x, 3), F.unfold(x, [2, 3], [1, 2], [1, 0, 2, 1], [2, 1])
F.fold(x.reshape([4, 24, 20]), [5, 9], [2, 3], [1, 2], [0, 1])
F.max_unpool2d(*F.max_pool2d(x.reshape([4, 8, 6, 10]), 2, return_mask=True), 2)
F.max_unpool3d(*F.max_pool3d(x.reshape([1, 4, 8, 6, 10]), 2, return_mask=True), 2)
F.lp_pool2d(x, 2, 2), F.lp_pool2d(x.abs(), 3, 3, 2, 1), F.local_response_norm(x.reshape([4, 8, 6, 10]), 3)
F.interpolate(x, [3, 4], mode="bilinear", antialias=True), F.interpolate(x, [4, 7], mode="bicubic", antialias=True)
F.interpolate(x, P.shape(y)[2:] * 2, mode="bilinear"), F.interpolate(x, [P.shape(y)[3] // 3, 4])
F.adaptive_avg_pool2d(x, [P.shape(y)[2] // 2] * 2), F.pad(x, P.shape(y).astype("int32") // 3, "replicate")
F.zeropad2d(x, [1, 0, 2, 1])
F.layer_norm(m, 6), F.group_norm(x, 2), F.batch_norm(m, n[0], n[1].abs(), n[2], n[3]), F.prelu(x, y[0, :, 0, 0])
P.crop(x, [2, -1, 3, 4], [1, 2, 0, 5]), m.rot90(), x.moveaxis(1, 3)
m.unflatten(1, [2, 3]), P.hstack([m, n]), *m.unstack(1), *P.tensor_split(m, 4, 1)
P.multiplex([m, n], ids[:, None].astype("int32") % 2)
P.diagonal_scatter(s, s[:, 0], 0, 1, 2), P.select_scatter(m, n[:, 0], 1, 2)
P.logspace(0, 2, 5), P.tril_indices(3, 4, 1), P.triu_indices(3, 4, -1), m.take(ids), P.index_fill(m, ids, 0, 2.0)
x[ids], x[:, ids, ids], x[ids, :, ids], x[..., ids[:, None], ids], x[ids > 0], x[:, 1, ::2, ids], x[ids[1]]
P.masked_scatter(m, m > 0, n), P.slice_scatter(m, n[:, :2], [1], [1], [5], [2]), m.scatter(ids[1:3], n[:2])
m.reshape(pair * 4 - 1).flip(0), x.reshape(-pair).flip(1), m[:1].expand(3 - pair * 4).flip(1)
x.reshape([P.shape(x).prod() // 8, 8]), x.reshape(P.shape(x)[P.to_tensor([1, 0, 3, 2])]), x.reshape(P.shape(x).flip(0))
P.ones([(P.shape(x)[3] / 4).ceil().astype("int32") * 4]), x.flatten(2).tile(P.shape(m) // 2)
x[:, : P.shape(m)[0], -P.shape(m)[0] :], *x.split([P.shape(m)[0], -1], 3), m.topk(ids[3])[0]
x.mean([2, 3], True).squeeze(), x[:1].squeeze(0), P.arange(0, P.shape(x)[3], 2.5, "float32")
P.einsum("...ij,...kj", x, y), P.einsum("bii->bi", s), P.einsum("ij,kj,kl->li", m, n, m)
P.fft.rfft2(x, norm="ortho").as_real(), P.fft.ihfft(m).as_real(), P.fft.hfft(P.fft.ifft(m, axis=0), 7)
P.signal.overlap_add(P.signal.frame(m, 3, 2), 1), P.signal.stft(m, 4, 1, onesided=False).as_real()
*P.text.viterbi_decode(s, s[0], ids[1:]), F.sequence_mask(ids), F.sequence_mask(ids, 2, "float32")
P._C_ops.rnn(s, [s[:1]], [s[0], s[1], s[2, 0], s[2, 1]], None, s, 0.0, False, 5, 5, 1, "RNN_TANH", 0, True)[2][0]
"""
LINES = EXPRESSIONS.strip().splitlines()


def export(line, prefix):
    import paddle

    rng = np.random.default_rng(0)
    names = [name for name in INPUTS if re.search(rf"(?<![\w.]){name}\b", line)]
    arrays = [np.array(x) if isinstance(x, list) else rng.normal(size=x) for x in (INPUTS[name][1] for name in names)]
    tensors = [paddle.to_tensor(array, "float32" if array.dtype == float else "int64") for array in arrays]
    scope = {"P": paddle, "F": paddle.nn.functional, "G": paddle.geometric}

    def evaluate(values):
        return eval(f"[{line}]", scope | dict(zip(names, values)))

    outputs = {f"output_{i}": y.numpy() for i, y in enumerate(evaluate(tensors))}
    paddle.enable_static()
    with paddle.static.program_guard(paddle.static.Program()):
        inputs = [paddle.static.data(name, INPUTS[name][0], x.dtype) for name, x in zip(names, tensors)]
        paddle.static.save_inference_model(str(prefix), inputs, evaluate(inputs), paddle.static.Executor())
    paddle.disable_static()
    np.savez(f"{prefix}.npz", **{f"input_{i}": x.numpy() for i, x in enumerate(tensors)}, **outputs)


if __name__ == "__main__":
    for number, line in enumerate(LINES):
        export(line, Path(sys.argv[1]) / str(number))
