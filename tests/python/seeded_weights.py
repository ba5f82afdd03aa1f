"""Weights for a PIR program that was published without them, such that its outputs depend on its inputs."""

import copy
import json
import struct

import numpy as np

WEIGHTED = ("1.conv2d", "1.depthwise_conv2d", "1.conv2d_transpose", "1.matmul")
FLOAT32 = 5


def operations(program):
    return program["program"]["regions"][0]["blocks"][0]["ops"]


def parameters(program):
    """The parameter operations by the number of their value, in the order of a weights file."""
    return {op["O"]["%"]: op for op in sorted((op for op in operations(program) if op["#"] == "p"), key=name_of)}


def name_of(parameter):
    return parameter["A"][3]


def draw(rng, shape, user, position):
    """A parameter that is operand `position` of the operation `user`."""
    if user in WEIGHTED:
        weight = rng.normal(size=shape)
        # A filter that ignores a constant passes on what tells one input from another.
        return weight - 0.5 * weight.mean(axis=0 if user == "1.matmul" else (1, 2, 3), keepdims=True)
    is_factor = user == "1.multiply" or position in {"1.batch_norm_": (2, 3), "1.layer_norm": (1,)}.get(user, ())
    return rng.uniform(0.8, 1.2, shape) if is_factor else rng.normal(0, 0.3, shape)


def write_model(prefix, program, weights):
    prefix.with_suffix(".json").write_text(json.dumps(program))
    with open(prefix.with_suffix(".pdiparams"), "wb") as file:
        for number in parameters(program):
            description = bytes([8, FLOAT32]) + b"".join(b"\x10" + varint(size) for size in weights[number].shape)
            file.write(struct.pack("<IQIi", 0, 0, 0, len(description)) + description)
            file.write(weights[number].astype("<f4").tobytes())


def varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def with_probes(program, weights):
    """A program that divides the result of each weighted operation by its size, and returns the sizes. Also the number
    of the weight that each belongs to. A mean of fourth powers holds down outliers, which hardswish would amplify."""
    probed, owners, ops = copy.deepcopy(program), [], []
    scalar = {"#": "0.t_dtensor", "D": [{"#": "0.t_f32"}, [], "NCHW", [], 0]}

    def add(name, inputs, kind, number=None, attributes=()):
        result = {"%": number or 10**6 + len(ops), "TT": kind}
        ops.append({"#": name, "I": [{"%": x} for x in inputs], "O": [result], "A": attributes, "OA": []})
        return result["%"]

    for op in operations(probed):
        if op["#"] != "1.fetch":
            ops.append(op)
        if op["#"] in WEIGHTED and op["I"][1]["%"] in weights:
            number, kind = op["O"][0]["%"], op["O"][0]["TT"]
            raw = op["O"][0]["%"] = 2 * 10**6 + number
            mean = add("1.mean_all", [add("1.square", [add("1.square", [raw], kind)], kind)], scalar)
            size = add("1.sqrt", [add("1.sqrt", [mean], scalar)], scalar)
            add("1.divide", [raw, size], kind, number)
            name = {"N": "name", "AT": {"#": "0.a_str", "D": f"fetch_name_{len(owners)}"}}
            add("1.fetch", [size], scalar, None, [name, {"N": "col", "AT": {"#": "0.a_i32", "D": len(owners)}}])
            owners.append(op["I"][1]["%"])
    operations(probed)[:] = ops
    return probed, owners


def seed_model(program_file, prefix, run):
    """Writes the program and its weights at `prefix`. `run()` gives the outputs of the model there on a sample."""
    program = json.loads(program_file.read_text())
    first_uses = {x["%"]: (op["#"], i) for op in operations(program)[::-1] for i, x in enumerate(op.get("I", []))}
    rng = np.random.default_rng(0)
    weights = {
        n: draw(rng, op["O"]["TT"]["D"][1], *first_uses.get(n, ("", 0))) for n, op in parameters(program).items()
    }
    probed, owners = with_probes(program, weights)
    write_model(prefix, probed, weights)
    for number, size in dict(zip(owners, run(), strict=True)).items():
        weights[number] /= size
    write_model(prefix, program, weights)
