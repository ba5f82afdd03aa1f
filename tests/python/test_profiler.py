import json
import threading

import numpy as np
import pytest

import sampan as paddle
from sampan import nn, profiler


def train(prof, workers=0):
    net = nn.Sequential(nn.Linear(4, 3), nn.Tanh())
    optimizer = paddle.optimizer.SGD(0.1, net.parameters())
    with prof:
        for (x,) in paddle.io.DataLoader(
            paddle.io.TensorDataset([np.ones((8, 4), "float32")]), batch_size=2, num_workers=workers
        ):
            with profiler.RecordEvent('my "block"'):
                net(x).sum().backward()
            optimizer.step()
            prof.step(2)
    return prof


def quiet(**options):
    return profiler.Profiler(on_trace_ready=lambda prof: None, **options)


@pytest.mark.parametrize("workers", [0, 1])
def test_the_chrome_trace_has_each_part_of_the_chosen_steps(tmp_path, workers):
    call = nn.Layer.__call__
    handler = profiler.export_chrome_tracing(tmp_path / "new", "me")
    train(profiler.Profiler(scheduler=(1, 3), on_trace_ready=handler, record_shapes=True, with_flops=True), workers)
    (path,) = (tmp_path / "new").glob("me_time_*.paddle_trace.json")
    events = json.loads(path.read_text())["traceEvents"]
    names = [event["name"] for event in events]
    assert [name for name in names if "#" in name] == ["ProfileStep#1", "ProfileStep#2"]
    for name in (
        "Dataloader",
        'my "block"',
        "Linear",
        "linear",
        "tanh",
        "Backward",
        "tanh_backward",
        "Optimization Step",
    ):
        assert names.count(name) == 2, name
    op, layer = (events[names.index(name)] for name in ("linear", "Linear"))
    assert op["args"] == {"input_shapes": [[2, 4], [4, 3], [3]], "flops": 48}
    assert layer["ts"] <= op["ts"] and op["ts"] + op["dur"] <= layer["ts"] + layer["dur"]
    assert nn.Layer.__call__ is call and not profiler.utils.in_profiler_mode()


def test_a_schedule_delivers_each_cycle():
    schedule = profiler.make_scheduler(closed=1, ready=1, record=2, repeat=2, skip_first=1)
    assert [schedule(step).value for step in range(11)] == [0, 0, 1, 2, 3, 0, 1, 2, 3, 0, 0]
    results = []
    with profiler.Profiler(scheduler=schedule, on_trace_ready=lambda p: results.append(p.profiler_result)) as prof:
        for _ in range(10):
            prof.step()
    assert [[event.name[-1] for event in result.events] for result in results] == [["3", "4"], ["7", "8"]]


def test_other_threads_and_recursion_are_recorded():
    @profiler.RecordEvent("down")
    def down(depth):
        return down(depth - 1) if depth else paddle.ones([2]).exp()

    with quiet() as prof:
        thread = threading.Thread(target=down, args=[1])
        thread.start()
        thread.join()
    (outer,) = prof.profiler_result.get_data()[thread.native_id].children_node
    (inner,) = outer.children_node
    assert (outer.name, inner.name, inner.children_node[-1].name) == ("down", "down", "exp")


def test_flops_and_memory():
    a, b, image, weight = (paddle.ones(shape) for shape in ([5, 2], [5, 3], [1, 4, 6, 6], [6, 2, 3, 3]))
    with quiet(with_flops=True, profile_memory=True) as prof:
        paddle.matmul(a, b, transpose_x=True)
        nn.functional.conv2d(image, weight, groups=2)
    found = {event.name: (event.flops, event.allocated_bytes) for event in prof.profiler_result.events}
    assert (found["matmul"], found["convolution"]) == ((60, 24), (2 * 96 * 18, 384))


def test_the_summary_counts_calls(capsys):
    prof = train(quiet(profile_memory=True))
    prof.summary(time_unit="us")
    text = capsys.readouterr().out
    titles = [line.split(" Summary")[0] for line in text.splitlines() if " Summary" in line]
    assert titles == ["Overview", "Model", "Layer", "Operator", "Allocated bytes", "UserDefined"]
    assert ["tanh_backward", "4"] in [line.split()[:2] for line in text.splitlines()]
    with pytest.raises(ValueError, match="time_unit"):
        prof.summary(time_unit="min")


def test_protobuf_files_are_read_back_and_damage_is_named(tmp_path):
    prof, path = train(quiet()), tmp_path / "trace.pb"
    prof.export(path, "pb")
    saved, loaded = (
        [(e.name, e.type, e.thread_id, e.start_ns, e.end_ns, len(e.children_node)) for e in result.events]
        for result in (prof.profiler_result, profiler.load_profiler_result(path))
    )
    assert saved == loaded
    for damaged in path.read_bytes()[:-3], b"", b'{"traceEvents": []}', b"\xff" * 99:
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match=r"trace\.pb is no profile"):
            profiler.load_profiler_result(path)


def test_the_timer_alone(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with profiler.Profiler(timer_only=True) as prof:
        for _ in paddle.io.DataLoader(paddle.io.TensorDataset([np.ones(12)])):
            prof.step(1)
        words = prof.step_info("images").split()
    assert words[::3] == ["reader_cost:", "batch_cost:", "ips:"] and words[-1] == "images/s"
    assert "samples/s" in capsys.readouterr().out and not list(tmp_path.iterdir())


def test_one_profiler_records_at_a_time():
    step = paddle.io.reader._Pass.__next__
    with quiet(), pytest.raises(RuntimeError, match="another profiler"):
        quiet().start()
    assert paddle.io.reader._Pass.__next__ is step


def test_every_type_of_event_in_paddles_files_is_known():
    assert [profiler.TracerEventType(number).name for number in (0, 14, 16)] == [
        *("Operator", "PythonUserDefined", "StaticKernelLaunch")
    ]
