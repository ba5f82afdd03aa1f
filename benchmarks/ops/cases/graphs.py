"""Message passing on a graph of 20,000 nodes, sparse tensors, and distributions."""

import numpy as np
from case import Case, integers, normal

NODES, EDGES = 20_000, 200_000
FEATURES, ENDS = normal(NODES, 64), integers(EDGES, high=NODES)


def sorted_ids(rng):
    return np.sort(rng.integers(0, NODES, EDGES))


def positions(count, *sizes):
    return lambda rng: np.stack(np.unravel_index(np.sort(rng.choice(np.prod(sizes), count, replace=False)), sizes))


def positive(*shape):
    return lambda rng: rng.uniform(0.5, 3, shape).astype("float32")


def send(how, backward):
    name = f"send_u_recv/{how}" + "_backward" * backward
    return Case(name, [FEATURES, ENDS, ENDS], lambda fw, *xs: fw.geometric.send_u_recv(*xs, how), backward=backward)


def on_matrices(name, function):
    def call(fw, first, second, values):
        x, y = (fw.sparse.sparse_coo_tensor(where, values, [2000, 2000]) for where in (first, second))
        return function(fw.sparse, x, y).values()

    inputs = [positions(EDGES, 2000, 2000), positions(EDGES, 2000, 2000), normal(EDGES)]
    return Case(f"sparse/{name}", inputs, call, compares=False)


def on_voxels(name, function):
    def call(fw, where, values, weight):
        x = fw.sparse.sparse_coo_tensor(where, values, [1, 20, 100, 100, 16])
        return function(fw.sparse.nn.functional, x, weight).values()

    return Case(
        f"sparse/{name}", [positions(10_000, 1, 20, 100, 100), normal(10_000, 16), normal(3, 3, 3, 16, 16)], call
    )


def sampled(fw, row, nodes):
    return fw.geometric.sample_neighbors(row, fw.arange(0, EDGES + 1, 40), nodes, 10)


def of_distribution(kind, method, count=2):
    def call(fw, *parameters):
        distribution = getattr(fw.distribution, kind)(*parameters)
        return getattr(distribution, method)(*[parameters[0] / 4] * (method == "log_prob"))

    return Case(f"distribution/{kind}.{method}", [positive(256, 64)] * count, call, compares=method != "sample")


CASES = [
    *(send(how, backward) for how in ("sum", "mean", "max") for backward in (False, True)),
    Case(
        "send_ue_recv/mul",
        [FEATURES, normal(EDGES, 1), ENDS, ENDS],
        lambda fw, *xs: fw.geometric.send_ue_recv(*xs, "mul"),
        backward=True,
    ),
    Case("send_uv/add", [FEATURES, FEATURES, ENDS, ENDS], lambda fw, *xs: fw.geometric.send_uv(*xs)),
    Case("segment/sum", [normal(EDGES, 32), sorted_ids], lambda fw, *xs: fw.geometric.segment_sum(*xs)),
    Case("segment/max", [normal(EDGES, 32), sorted_ids], lambda fw, *xs: fw.geometric.segment_max(*xs), backward=True),
    Case("sample_neighbors/10", [ENDS, integers(4096, high=EDGES // 40)], sampled, compares=False),
    Case(
        "reindex_graph/batch",
        [integers(40960, high=NODES)],
        lambda fw, found: fw.geometric.reindex_graph(fw.arange(4096), found, fw.full([4096], 10, "int32")),
    ),
    on_matrices("add", lambda sparse, x, y: sparse.add(x, y)),
    on_matrices("sin", lambda sparse, x, y: sparse.sin(x)),
    on_matrices("coalesce", lambda sparse, x, y: sparse.transpose(x, [1, 0]).coalesce()),
    on_matrices("softmax", lambda sparse, x, y: sparse.nn.functional.softmax(x.to_sparse_csr())),
    on_matrices("round_trip", lambda sparse, x, y: x.to_dense().to_sparse_coo(2)),
    on_voxels("subm_conv3d", lambda F, x, weight: F.subm_conv3d(x, weight)),
    on_voxels("conv3d", lambda F, x, weight: F.conv3d(x, weight, stride=2, padding=1)),
    on_voxels("max_pool3d", lambda F, x, weight: F.max_pool3d(x, 2)),
    *(of_distribution(kind, method) for kind in ("Normal", "Beta", "Gamma") for method in ("sample", "log_prob")),
    of_distribution("Categorical", "entropy", 1),
]
