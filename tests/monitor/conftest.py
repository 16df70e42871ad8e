import itertools
import json

import pytest

from benchmarks.servers import Broker, RtspServer, write_video
from benchmarks.watching.outages import swaying
from benchmarks.watching.process import Watch
from tests.conftest import program

PASSWORD = "hunter2#q@w"


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    program("ffmpeg")
    return write_video(tmp_path_factory.mktemp("clip") / "gate.mp4", itertools.islice(swaying(), 50), 10)


@pytest.fixture
def closing():
    things = []
    yield lambda thing: things.append(thing) or thing
    for thing in reversed(things):
        thing.close()


@pytest.fixture
def rtsp(tmp_path, closing):
    program("ffmpeg"), program("mediamtx")
    return lambda: closing(RtspServer(tmp_path, PASSWORD))


@pytest.fixture
def broker(tmp_path, closing):
    program("mosquitto")
    return lambda settings="": closing(Broker(tmp_path, settings))


@pytest.fixture
def watch(tmp_path, closing):
    def start(*arguments, site=None, env=None):
        if site:
            (tmp_path / "site.yaml").write_text(json.dumps(site))
        return closing(Watch(tmp_path, [*arguments, *["site.yaml"] * bool(site)], env))

    return start
