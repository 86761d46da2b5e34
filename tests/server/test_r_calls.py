"""The R package's route, against what no R would send. What R does send is tested in r-package/tests."""

import pytest

import ltxchain
from tests.support.outputs import RED


def named(**values):
    return {"list": list(values.values()), "names": list(values)}


def call(verb, files=None, **arguments):
    body = {"version": ltxchain.__version__, "verb": verb, "options": None, "user": "someone", "files": files or {}}
    return body | {"weights": {}, "arguments": named(**arguments)}


def fields(record):
    return dict(zip(record["names"], record["values"], strict=True))


def message(answer):
    return fields(fields(answer["reply"])["error"])["message"]["values"][0]


@pytest.mark.parametrize(
    ("verb", "arguments"),
    [
        ("read_track", lambda path: {"script": path}),
        ("pin_seeds", lambda path: {"track": path}),
        ("read_audio", lambda path: {"video": path}),
        ("video_info", lambda path: {"video": path}),
        ("storyboard", lambda path: {"audio": path, "output": "/film.toml"}),
        ("txt2vid", lambda path: {"prompt": RED, "image": path, "output": "/film.mp4"}),
        ("txt2vid", lambda path: {"connector_embeds": path, "output": "/film.mp4"}),
        ("plan_track", lambda path: {"cast": named(name="mara", lora=path)}),
    ],
)
def test_a_file_on_the_servers_own_disk_is_only_a_name(server, tmp_path, verb, arguments):
    path = tmp_path / "here.toml"
    path.write_text(f"[[shot]]\nprompt = '{RED}'")
    answer = server.http.post("/v1/r/calls", json=call(verb, **arguments(str(path))))
    assert answer.json()["missing"] == [{"name": str(path), "sha256": None}]
    assert "does not exist" in message(
        server.post("/v1/r/calls", call(verb, {str(path): None}, **arguments(str(path))))
    )


def test_a_script_is_given_back_to_be_written_and_the_server_writes_nothing(server, tmp_path):
    track = named(shots=named(prompt=RED))
    reply = server.post("/v1/r/calls", call("write_track", script=str(tmp_path / "a.toml"), track=track))["reply"]
    assert len(fields(reply)["writes"]["values"]) == 1
    assert list(tmp_path.iterdir()) == []


def test_a_work_folder_cannot_lie_outside_the_root(server):
    assert "not a path like" in message(server.post("/v1/r/calls", call("plan_track", work="../files")))


@pytest.mark.parametrize(
    "value", [{"number": "many"}, {"columns": [], "count": 10**12}, {"list": [], "names": [1]}, []]
)
def test_misshapen_arguments_are_refused(server, value):
    assert "not as ltxchain's R package" in message(server.post("/v1/r/calls", call("plan_track", track=value)))


def test_another_version_and_the_calls_of_rs_own_machine_are_refused(server):
    assert server.refused("/v1/r/calls", call("plan_track") | {"version": "9"}, 409)["code"] == "other_version"
    assert server.refused("/v1/r/calls", call("doctor"))["argument"] == "verb"
