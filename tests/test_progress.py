from types import SimpleNamespace

from mmda import progress


def test_the_time_left_is_right_when_a_unit_takes_minutes(monkeypatch, capsys):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(progress, 'time', clock)
    for _ in progress.track(range(4), 'Runs', 4):
        clock.now += 128
    said = capsys.readouterr().err.splitlines()
    assert said == ['Runs 1/4', 'Runs 2/4, 0:04:16 left', 'Runs 3/4, 0:02:08 left', 'Runs 4/4']
