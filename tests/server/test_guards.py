"""Who may ask, what a request may name, and how much it may send."""

import json
import re
from contextlib import suppress
from unittest import SkipTest

import httpx
import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis.errors import Unsatisfiable
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance

from ltxchain.base.errors import InputError
from ltxchain.base.quoting import quote
from ltxchain.options import IN_SCRIPTS, Options
from ltxchain.script.schema import TABLES
from ltxchain.server.mask import Mask, private_folders
from ltxchain.server.settings import Limits
from ltxchain.server.shapes import Film
from tests.support import media_files
from tests.support.outputs import BLUE, GREEN, RED
from tests.support.servers import LONG, PATIENCE, TOKEN, Server, film, sha256

pytestmark = pytest.mark.slow


@pytest.fixture
def stranger(server):
    with httpx.Client(base_url=server.url, timeout=PATIENCE, trust_env=False) as client:
        yield client


def test_every_route_but_health_needs_the_token(server, stranger):
    paths = server.get("/openapi.json")["paths"] | {"/openapi.json": ["get"], "/docs": ["get"]}
    for headers in ({}, {"Authorization": f"Bearer {TOKEN}x"}, {"Authorization": TOKEN}):
        answers = {
            (method, path): stranger.request(method, re.sub("{.*?}", "0", path), headers=headers).status_code
            for path, methods in paths.items()
            for method in methods
        }
        assert answers.pop(("get", "/health")) == 200 and set(answers.values()) == {401}
    assert server.http.get("/docs").status_code == 404


@pytest.mark.parametrize(
    ("header", "value", "status"),
    [
        ("Host", "localhost:9000", 200),
        ("Host", "[::1]:9000", 200),
        ("Host", "films.example", 403),
        ("Host", "localhost.example:8760", 403),
        ("Host", "127.0.0.1@films.example", 403),
        ("Origin", "{}", 200),
        ("Origin", "http://127.0.0.1:1", 403),
        ("Origin", "null", 403),
    ],
)
def test_host_and_origin(server, header, value, status):
    assert server.http.get("/v1/jobs", headers={header: value.format(server.url)}).status_code == status


def test_a_sessions_cookie_only_reads_and_is_not_the_token(server, stranger):
    cookie = stranger.post("/v1/session", headers={"Authorization": f"Bearer {TOKEN}"}).headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=strict" in cookie and TOKEN not in cookie
    assert stranger.get("/v1/jobs").status_code == 200
    assert stranger.post("/v1/check", json=film()).status_code == 401


def test_an_upload_must_match_its_hash_and_is_never_a_page(server):
    page = b"<script>1</script>"
    assert server.http.put(f"/v1/files/{sha256(b'other')}", content=page).status_code == 400
    assert server.http.head(f"/v1/files/{sha256(b'other')}").status_code == 404
    headers = server.http.get(f"/v1/files/{server.upload(page)}/as/page.html").headers
    assert (headers["content-type"], headers["x-content-type-options"]) == ("application/octet-stream", "nosniff")


def test_a_path_in_a_script_is_only_a_name(server, tmp_path):
    there = str(media_files.write_image(tmp_path / "there.png", media_files.flat((9, 9, 9))))
    shot = {"prompt": f"@ball: {RED}"}
    tracks = [
        {"shots": [shot | {"IMAGE": there}]},
        {"shot": [{"still": there}]},
        {"shots": [shot], "font": there},
        {"shots": [shot], "sheet_lora": there},
        {"shots": [shot], "cast": {"ball": {"look": "a ball", "images": [there]}}},
        {"shots": [shot], "cast": [{"name": "ball", "look": "a ball", "lora": f"{there}:0.5"}]},
    ]
    for track in tracks:
        answer = server.http.post("/v1/check", json={"track": track})
        assert (answer.status_code, answer.json()["missing"]) == (409, [{"name": there, "sha256": None}])
        error = server.refused("/v1/check", {"track": track, "files": {there: None}})
        assert f"{quote(tmp_path / 'there.png')} does not exist" in error["message"]
    assert "is a URL" in server.refused("/v1/check", {"one_shot": {"prompt": RED, "image": server.url}})["message"]


def test_no_other_model_and_no_folder_can_be_named(server, tmp_path):
    track = film()["track"]
    assert server.post("/v1/check", {"track": track | {"model": "demo"}})["track"]["model"] == "demo"
    error = server.refused("/v1/plan", {"track": track | {"Model": "ltx-2.5"}})
    assert "'ltx-2.5'" in error["message"] and "'demo'" in error["message"]
    assert server.refused("/v1/plan", {"track": track | {"lora": str(tmp_path)}})["argument"] == "lora"
    for work in (str(tmp_path), "../files", "..", "~", "a\\b", "C:w", "", "w" * 300, "\ud800"):
        assert server.refused("/v1/jobs", {"films": [film(work=work)]})["argument"] == "work"
    for key in ("model", "preview", "clips"):
        server.refused("/v1/jobs", {"films": [film(**{key: str(tmp_path)})]})
    server.render(film(output=str(tmp_path / "film.mp4"), script={"name": "../../film.toml"}))
    assert not any(tmp_path.iterdir()) and not (server.root / "film.toml").exists()


def test_a_mask_hides_the_servers_folders_and_keeps_the_clients_names(tmp_path):
    root, model = tmp_path / "my films", tmp_path / "models/ltx/model.safetensors"
    model.parent.mkdir(parents=True)
    model.touch()
    mask = Mask(private_folders(root, Options.parse(model=model)))
    mask.show(root / "files/1/a.png", str(tmp_path / "it's.png"))
    mask.show(root / "work/1-film.mp4", "film.mp4")
    paths = [root / "files/1/a.png", root / "work/1-film.mp4.work", tmp_path / "models/vae/my vae.gguf", root]
    error = mask.error(InputError(", ".join(map(quote, paths)) + f" and {model}: no"))
    assert (
        str(error)
        == f"""{quote(tmp_path / "it's.png")}, '1-film.mp4.work', 'my vae.gguf', 'my films' and model.safetensors: no"""
    )


def test_past_each_limit_comes_a_refusal_and_only_collected_results_make_room(tmp_path):
    limits = Limits(body_bytes=2000, upload_bytes=300_000, queued_jobs=1, films_in_job=1, remembered_jobs=2)
    with Server(tmp_path, limits=limits, keep=400_000, keep_work=10**7) as server:
        server.refused("/v1/check", {"text": "#" * 2000}, 413)
        server.refused("/v1/jobs", {"films": [film(), film()]}, 413)
        large = bytes(300_001)
        for content in (large, iter([large])):
            assert server.http.put(f"/v1/files/{sha256(large)}", content=content).status_code == 413
        assert not any((tmp_path / "files").iterdir())

        running = server.submit(film(frames=LONG))
        server.wait_for(running, "running")
        waiting = server.submit(film(GREEN))
        assert server.refused("/v1/jobs", {"films": [film(BLUE)]}, 429)["code"] == "queue_full"
        server.http.delete(f"/v1/jobs/{running['id']}")
        (file,) = server.ended(waiting)["results"][0]["files"]

        server.upload(bytes(300_000))
        rest = bytes(100_001 - file["bytes"])
        assert server.http.put(f"/v1/files/{sha256(rest)}", content=rest).json()["error"]["code"] == "disk_full"
        server.post(f"/v1/jobs/{waiting['id']}/collected")
        server.upload(rest)
        assert server.http.get(file["url"]).status_code == 404 and server.get("/v1/jobs")["data"] == []

        (tmp_path / "work/large").mkdir()
        (tmp_path / "work/large/chunk").write_bytes(bytes(10**7))
        assert server.refused("/v1/jobs", {"films": [film()]}, 429)["code"] == "work_full"
        server.http.delete("/v1/work/large")
        server.submit(film())


def test_no_odd_value_at_any_key_gets_a_5xx(server):
    """These reach the script's own rules, which made-up requests seldom do."""
    values = [[], [[1]], {"a": {}}, True, -1, 1e999, 10**400, "", "\ud800", "\0", "a:" + "9" * 400]
    shot = {"prompt": RED}
    places = {
        "track": lambda keys: {"shots": [shot], **keys},
        "cast": lambda keys: {"shots": [shot], "cast": {"it": {"look": "a ball", **keys}}},
        "shot": lambda keys: {"shots": [shot | keys]},
    }
    for value in values:
        bodies = [film() | {key: value} for key in Film.model_fields]
        bodies += [film() | {key: {"name": value, "key": value}} for key in ("script", "output")]
        bodies += [{"track": {"shots": [shot], key: value}} for key in IN_SCRIPTS]
        bodies += [film(options={key: value}) for key in ("model", "lora", "device")]
        bodies += [{"track": place(dict.fromkeys(TABLES[table], value))} for table, place in places.items()]
        for body in bodies:
            answer = server.http.post(
                "/v1/check", content=json.dumps(body), headers={"Content-Type": "application/json"}
            )
            assert answer.status_code < 500 and str(server.root) not in answer.text, body


def test_no_request_that_the_document_allows_or_forbids_gets_a_5xx(tmp_path):
    with Server(tmp_path, limits=Limits(queued_jobs=0)) as server:  # So that what it makes up is not rendered.
        schema = schemathesis.openapi.from_dict(server.get("/openapi.json"))
        for found in schema.get_all_operations():
            for mode in schemathesis.GenerationMode:

                @settings(max_examples=12, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
                @given(found.ok().as_strategy(generation_mode=mode))
                def ask(case):
                    answer = case.call(
                        base_url=server.url, headers={"Authorization": f"Bearer {TOKEN}"}, timeout=PATIENCE
                    )
                    case.validate_response(answer, checks=[not_a_server_error, response_schema_conformance])
                    assert str(tmp_path).encode() not in answer.content

                with suppress(Unsatisfiable, SkipTest):  # Some routes take nothing that could be wrong.
                    ask()
