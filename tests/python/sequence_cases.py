"""Legacy cases for recurrent layers, ragged data, decoding and signals, with NumPy references."""

import itertools

import numpy as np
from legacy_cases import RNG, SPARE, case, noise
from legacy_files import ragged
from scipy.special import expit, softmax

FUNCTIONS = {"identity": lambda x: x, "sigmoid": expit, "tanh": np.tanh, "relu": lambda x: x.clip(0)}
LENGTHS = np.array([3, 1, 5, 2])


def joined(sequences):
    return ragged(np.concatenate(sequences), [np.cumsum([0, *map(len, sequences)]).tolist()])


def padded(sequences, length, fill=0):
    return np.stack([np.concatenate([x, np.full((length - len(x), *x.shape[1:]), fill, x.dtype)]) for x in sequences])


def spare(*slots):
    return dict.fromkeys(slots, SPARE)


def unrolled(step, rows, state, reverse=False):
    """Each part of the state at all steps, and the last state."""
    states = []
    for row in rows[::-1] if reverse else rows:
        states.append(state := step(row, *state))
    return [np.stack(part) for part in zip(*(states[::-1] if reverse else states))], state


# Recurrent layers
UNITS = 5


def rnn_step(mode, weight, hidden_weight, bias, hidden_bias):
    def step(x, h, c=None):
        given, carried = weight @ x + bias, hidden_weight @ h + hidden_bias
        if mode == "LSTM":
            i, f, g, o = np.split(given + carried, 4)
            c = expit(f) * c + expit(i) * np.tanh(g)
            return expit(o) * np.tanh(c), c
        if mode == "GRU":
            r, z, _ = np.split(expit(given + carried), 3)
            return (z * h + (1 - z) * np.tanh(given[-UNITS:] + r * carried[-UNITS:]),)
        return (FUNCTIONS[mode[4:].lower()](given + carried),)

    return step


def rnn_case(mode, gates, layers, directions, lengths):
    x, width = noise(5, 4, 3), gates * UNITS
    states = [noise(layers * directions, 4, UNITS) for _ in range(2 if mode == "LSTM" else 1)]
    cells = [
        [
            noise(width, UNITS * directions if i >= directions else 3),
            noise(width, UNITS) / 2,
            noise(width),
            noise(width),
        ]
        for i in range(layers * directions)
    ]
    outputs, last = [], np.zeros_like(states)
    for item in range(4):
        rows = x[: 5 if lengths is None else lengths[item], item]
        for layer in range(layers):
            halves = []
            for i in range(layer * directions, (layer + 1) * directions):
                first = [state[i, item] for state in states]
                steps, last[:, i, item] = unrolled(rnn_step(mode, *cells[i]), rows, first, i % directions == 1)
                halves.append(steps[0])
            rows = np.concatenate(halves, 1)
        outputs.append(rows)
    weights = [w for cell in cells for w in cell[:2]] + [b for cell in cells for b in cell[2:]]
    inputs = {"Input": x, "PreState": states, "WeightList": weights}
    inputs |= {} if lengths is None else {"SequenceLength": lengths.astype("int32")}
    results = {"Out": padded(outputs, 5).swapaxes(0, 1), "State": list(last), **spare("DropoutState", "Reserve")}
    sizes = {"input_size": 3, "hidden_size": UNITS, "num_layers": layers}
    case("rnn", inputs, results, mode=mode, is_bidirec=directions == 2, is_test=True, **sizes)


rnn_case("LSTM", 4, 2, 2, LENGTHS)
rnn_case("LSTM", 4, 1, 1, None)
rnn_case("GRU", 3, 2, 2, LENGTHS)
rnn_case("RNN_TANH", 1, 1, 2, None)
rnn_case("RNN_RELU", 1, 2, 1, LENGTHS)


def lstm_case(peepholes, reverse, gate, candidate, cell):
    weight, bias = noise(UNITS, 4 * UNITS) / 2, noise(1, (7 if peepholes else 4) * UNITS)
    peeps = np.split(bias[0, 4 * UNITS :], 3) if peepholes else (0, 0, 0)

    def step(x, h, c):
        g, i, f, o = np.split(x + h @ weight + bias[0, : 4 * UNITS], 4)
        c = FUNCTIONS[gate](i + peeps[0] * c) * FUNCTIONS[candidate](g) + FUNCTIONS[gate](f + peeps[1] * c) * c
        return FUNCTIONS[gate](o + peeps[2] * c) * FUNCTIONS[cell](c), c

    xs, first = [noise(n, 4 * UNITS) for n in LENGTHS], noise(2, 4, UNITS) * reverse
    hidden, cells = zip(*(unrolled(step, x, first[:, i], reverse)[0] for i, x in enumerate(xs)))
    inputs = {"Input": joined(xs), "Weight": weight, "Bias": bias} | (
        {"H0": first[0], "C0": first[1]} if reverse else {}
    )
    results = {"Hidden": joined(hidden), "Cell": joined(cells), **spare("BatchGate", "BatchCellPreAct")}
    functions = {"gate_activation": gate, "candidate_activation": candidate, "cell_activation": cell}
    case("lstm", inputs, results, use_peepholes=peepholes, is_reverse=reverse, **functions)


lstm_case(True, False, "sigmoid", "tanh", "tanh")
lstm_case(False, True, "tanh", "relu", "identity")


def gru_case(origin, reverse, candidate):
    gates, carried, bias = noise(UNITS, 2 * UNITS), noise(UNITS, UNITS), noise(1, 3 * UNITS)

    def step(x, h):
        x = x + bias[0]
        u, r = np.split(expit(x[:-UNITS] + h @ gates), 2)
        keep = u if origin else 1 - u
        return (keep * h + (1 - keep) * FUNCTIONS[candidate](x[-UNITS:] + (r * h) @ carried),)

    xs, first = [noise(n, 3 * UNITS) for n in LENGTHS], noise(4, UNITS)
    weights = {"Weight": np.append(gates, carried).reshape(UNITS, -1), "Bias": bias}
    hidden = joined([unrolled(step, x, [h], reverse)[0][0] for x, h in zip(xs, first)])
    results = {"Hidden": hidden, **spare("BatchGate", "BatchResetHiddenPrev", "BatchHidden")}
    options = {"origin_mode": origin, "is_reverse": reverse, "activation": candidate}
    case("gru", {"Input": joined(xs), "H0": first, **weights}, results, **options)
    x = noise(4, 3 * UNITS)
    results = {"Hidden": np.concatenate(list(map(step, x, first))), **spare("Gate", "ResetHiddenPrev")}
    options = {"origin_mode": origin, "activation": list(FUNCTIONS).index(candidate)}
    case("gru_unit", {"Input": x, "HiddenPrev": first, **weights}, results, **options)


gru_case(False, False, "tanh")
gru_case(True, True, "relu")
sums, before = noise(4, 3, UNITS), noise(3, UNITS)
after = expit(sums[1] + 0.5) * before + expit(sums[0]) * np.tanh(sums[3])
results = {"C": after, "H": expit(sums[2]) * np.tanh(after)}
case("lstm_unit", {"X": np.hstack(sums), "C_prev": before}, results, forget_bias=0.5)


# Decoding
def best_path(emissions, moves, start, stop):
    def score(path):
        return (
            start[path[0]] + emissions[range(len(path)), path].sum() + moves[path[:-1], path[1:]].sum() + stop[path[-1]]
        )

    path = max(map(np.array, itertools.product(range(len(moves)), repeat=len(emissions))), key=score)
    return path, score(path)


emissions, weight, labels = [noise(n, 3) for n in LENGTHS], noise(5, 3), RNG.integers(0, 3, (4, 6))
paths = [best_path(x, weight[2:], *weight[:2])[0] for x in emissions]
case(
    "crf_decoding",
    {"Emission": joined(emissions), "Transition": weight},
    {"ViterbiPath": joined([x[:, None] for x in paths])},
)
inputs = {"Emission": padded(emissions, 6), "Transition": weight, "Length": LENGTHS[:, None]}
case("crf_decoding", inputs, {"ViterbiPath": padded(paths, 6)})
case("crf_decoding", inputs | {"Label": labels}, {"ViterbiPath": (padded(paths, 6, -1) == labels).astype("int64")})
for has_ends in True, False:
    moves = noise(3, 3)
    paths, scores = zip(*(best_path(x, moves, moves[-1] * has_ends, moves[-2] * has_ends) for x in emissions))
    inputs = {"Input": padded(emissions, 6), "Transition": moves, "Length": LENGTHS}
    case("viterbi_decode", inputs, {"Scores": np.stack(scores), "Path": padded(paths, 5)}, include_bos_eos_tag=has_ends)
ids, parents = np.arange(6).reshape(3, 1, 2), np.array([[[0, 0]], [[1, 1]], [[1, 0]]])
case("gather_tree", {"Ids": ids, "Parents": parents}, np.array([[[1, 1]], [[3, 2]], [[4, 5]]]))


def columns(*sequences):
    return [np.array(x, "int32").reshape(-1, 1) for x in sequences]


tokens, aligned = columns([1, 1, 0, 1, 2, 2], [2, 0, 3], [0]), columns([1, 1, 2], [2, 3], [])
case("ctc_align", {"Input": joined(tokens)}, {"Output": joined(aligned)})
case(
    "ctc_align",
    {"Input": joined(tokens)},
    {"Output": joined([x[x[:, 0] != 1] for x in tokens])},
    blank=1,
    merge_repeated=False,
)
inputs = {"Input": padded(tokens, 7, 5)[..., 0], "InputLength": columns([6, 3, 1])[0]}
case(
    "ctc_align",
    inputs,
    {"Output": padded(aligned, 7, 9)[..., 0], "OutputLength": columns([3, 2, 0])[0]},
    padding_value=9,
)

# Ragged data
xs, ys = [noise(n, 4) for n in LENGTHS], [noise(n, 4) for n in (2, 0, 1, 3)]
x, y = joined(xs), joined(ys)
nested = ragged(x, [[0, 1, 4], *x.lod])
case("lod_reset", x, ragged(x, [[0, 2, 11]]), target_lod=[0, 2, 11])
case("lod_reset", {"X": np.asarray(x), "Y": np.int32([0, 11])}, ragged(x, [[0, 11]]))
case("lod_reset", {"X": np.asarray(x), "Y": nested}, nested)
case("lod_reset", x, ragged(x, [*x.lod, list(range(12))]), target_lod=list(range(12)), append=True)
POOLS = {
    "SUM": lambda x: x.sum(0),
    "AVERAGE": lambda x: x.mean(0),
    "SQRT": lambda x: x.sum(0) / len(x) ** 0.5,
    "MAX": lambda x: x.max(0),
    "FIRST": lambda x: x[0],
    "LAST": lambda x: x[-1],
}
for name, pool in POOLS.items():
    pooled = np.float32([pool(rows) if len(rows) else [7] * 4 for rows in ys])
    case("sequence_pool", y, {"Out": pooled, **spare("MaxIndex")}, pooltype=name, pad_value=7.0, is_test=True)
pooled = ragged(np.stack([rows.mean(0) for rows in xs]), nested.lod[:1])
case("sequence_pool", nested, {"Out": pooled, **spare("MaxIndex")})
case("sequence_softmax", joined([rows[:, :1] for rows in xs]), joined([softmax(rows[:, :1]) for rows in xs]))


def windows(rows, length, before, after):
    whole = np.concatenate([before, rows, after])
    return np.stack([whole[i : i + length] for i in range(len(rows))])


kernel, border = noise(16, 2), noise(3, 4)
for is_trained in False, True:
    edges = border * is_trained
    want = joined([windows(rows, 4, edges[:2], edges[2:]).reshape(-1, 16) @ kernel for rows in xs])
    inputs = {"X": x, "Filter": kernel} | ({"PaddingData": border} if is_trained else {})
    case("sequence_conv", inputs, want, contextLength=4, contextStart=-2, paddingTrainable=is_trained)
ahead = [(windows(rows, 3, border[:0], 0 * border) * border).sum(1) for rows in xs]
case("row_conv", {"X": x, "Filter": border}, joined(ahead))
case("row_conv", {"X": padded(xs, 5), "Filter": border}, padded(ahead, 5))
want = joined([windows(rows, 2, *columns([], [8]))[..., 0] for rows in tokens])
case("sequence_enumerate", joined(tokens), want, win_size=2, pad_value=8)
case("sequence_erase", joined(tokens), joined(columns([2, 2], [2, 3], [])), tokens=[0, 1])
case("sequence_expand", {"X": x, "Y": y}, joined([xs[0], xs[0], xs[2], xs[3], xs[3], xs[3]]))
case("sequence_expand", {"X": border[:2], "Y": nested}, border[[0, 1, 1, 1]], ref_level=0)
case("sequence_expand_as", {"X": kernel[:4], "Y": x}, ragged(kernel[:4].repeat(LENGTHS, 0), x.lod))
case("sequence_pad", {"X": x, "PadValue": np.float32([2])}, {"Out": padded(xs, 5, 2), "Length": LENGTHS})
case(
    "sequence_pad",
    {"X": x, "PadValue": border[0]},
    {"Out": padded(xs, 7, border[0]), "Length": LENGTHS},
    padded_length=7,
)
case("sequence_unpad", {"X": padded(xs, 6), "Length": LENGTHS}, x)
case("sequence_unpad", {"X": padded(xs, 6)[..., 0], "Length": LENGTHS}, ragged(x[:, :1], x.lod))
case("sequence_reverse", y, {"Y": joined([rows[::-1] for rows in ys])})
case("sequence_concat", [x, y], joined([np.concatenate(pair) for pair in zip(xs, ys)]))
inputs = {"X": x, "Offset": np.array([[1], [0], [2], [0]]), "Length": np.array([[2], [1], [1], [2]])}
case("sequence_slice", inputs, joined([xs[0][1:], xs[1], xs[2][2:3], xs[3]]))
case("sequence_reshape", x, joined([rows.reshape(-1, 2) for rows in xs]), new_dim=2)
case("sequence_mask", LENGTHS, {"Y": np.float32(np.arange(5) < LENGTHS[:, None])}, out_dtype=5)
case(
    "sequence_mask", {"X": LENGTHS, "MaxLenTensor": np.int32([4])}, {"Y": np.arange(4) < LENGTHS[:, None]}, out_dtype=0
)
images = noise(2, 3, 5, 6)
patches = np.lib.stride_tricks.sliding_window_view(np.pad(images, [(0, 0), (0, 0), (1, 0), (2, 1)]), (2, 3), (2, 3))
want = joined(patches[:, :, ::2, ::3].transpose(0, 2, 3, 1, 4, 5).reshape(2, -1, 18))
case("im2sequence", images, want, kernels=[2, 3], strides=[2, 3], paddings=[1, 2, 0, 1])

# Signals and products
signal = noise(2, 6, 37)
spectrum, axes = np.complex64(signal + 1j * noise(2, 6, 37)), np.array([1, 2])
for norm, forward in itertools.product(["backward", "forward", "ortho"], [True, False]):
    options = {"axes": axes, "normalization": norm, "forward": forward}
    transform = np.fft.fftn if forward else np.fft.ifftn
    case("fft_c2c", spectrum, np.complex64(transform(spectrum, None, axes, norm)), **options)
    whole = np.complex64(transform(signal, None, axes, norm))
    case("fft_r2c", signal, whole[..., :19], onesided=True, **options)
    case("fft_c2r", whole[..., :19], signal, last_dim_size=np.int64(37), **options | {"forward": not forward})
case("fft_r2c", signal, whole, onesided=False, **options)
frames = np.lib.stride_tricks.sliding_window_view(signal[0], 8, 1)[:, ::3]
added = sum(np.pad(frames[:, i], [(0, 0), (2 * i, 18 - 2 * i)]) for i in range(10))
for axis, arranged in (-1, lambda x: x), (0, np.transpose):
    case("frame", arranged(signal[0]), arranged(frames.swapaxes(1, 2)), frame_length=8, hop_length=3, axis=axis)
    case("overlap_add", arranged(frames.swapaxes(1, 2)), arranged(added), hop_length=2, axis=axis)
window = noise(8)
for norm in None, "ortho":
    want = np.complex64(np.fft.rfft(frames * window, norm=norm)).swapaxes(1, 2)
    options = {"n_fft": 8, "hop_length": 3, "normalized": bool(norm), "onesided": True}
    case("stft", {"X": signal[0], "Window": window}, want, **options)
for equation, *shapes in [
    ("bij,bkj->bki", (2, 3, 4), (2, 5, 4)),
    ("iji->j", (3, 2, 3)),
    ("i,j->ji", (3,), (2,)),
]:
    operands = [noise(*shape) for shape in shapes]
    results = {
        "Out": np.einsum(equation, *operands),
        "InnerCache": [SPARE] * len(shapes),
        "XShape": [SPARE] * len(shapes),
    }
    case("einsum", {"Operands": operands}, results, equation=equation)
