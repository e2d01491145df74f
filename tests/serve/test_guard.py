"""Who may call, what they see, and the limits."""

import contextlib
import json
import socket

import pytest

from fake_server import Reply
from langquant import LangQuantError
from langquant_serve import guard
from langquant_serve.access import read_keys
from live import free_port
from serving import Served, counting, until
from support import LITERAL

KEYS = {"ann": "a" * 20, "ben": "b" * 20}
ANN, BEN = ({"Authorization": f"Bearer {key}"} for key in KEYS.values())
HELLO = {"model": "tiny", "messages": [{"role": "user", "content": "Hello"}]}


@pytest.fixture
def keyed(store, server):
    server.responder = counting()
    with Served(store, server, keys=KEYS, allowed=["chat.lan", "http://localhost:3000"], updater=LITERAL) as running:
        yield running


def routes(served):
    for route in served._server.config.app.routes:
        yield "POST" if "POST" in route.methods else "GET", route.path


def test_every_route_but_the_empty_page_needs_a_key(keyed):
    listed = list(routes(keyed))
    assert {"/mcp", "/v1/responses", "/api/tags"} < {path for _, path in listed}
    for headers in ({}, {"Authorization": "Bearer " + "c" * 20}, {"Authorization": "Bearer é".encode()}):
        statuses = {path: keyed.http.request(method, path, headers=headers).status_code for method, path in listed}
        assert statuses == dict.fromkeys(statuses, 401) | {"/": 200}
    assert keyed.upstream.requests == []


@pytest.mark.parametrize("ids", [{}, {"X-LangQuant-Chat": "c"}, {"X-LangQuant-Session": "work"}])
def test_a_key_sees_only_its_own_sessions_even_with_anothers_history(keyed, ids):
    ann = keyed.app(headers=ANN | ids).say("+tea", "+jam")
    keyed.session(f"ann/{ann.name}").add("facts", "by hand")
    for name in (ids, {"X-LangQuant-Session": ann.name}, {"X-LangQuant-Session": f"../ann/{ann.name}"}):
        ben = keyed.app(headers=BEN | name)
        ben.messages = list(ann.messages)
        assert ben.memory() == ["tea", "jam"]
    assert ann.memory() == ["tea", "jam", "by hand"]
    assert KEYS["ann"] not in str([call.headers for call in keyed.upstream.requests])


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:1"}, 200),
        ({"Host": "[::1]:1"}, 200),
        ({"Host": "host.docker.internal:1"}, 200),
        ({"Host": "chat.lan"}, 200),
        ({"Host": "other.example"}, 403),
        ({"Host": "localhost.other.example"}, 403),
        ({"Host": "other.example", "Origin": "http://other.example"}, 403),
        ({"Host": "localhost:1", "Origin": "http://localhost:1"}, 200),
        ({"Origin": "http://localhost:3000"}, 200),
        ({"Origin": "http://localhost:3001"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://["}, 403),
    ],
)
def test_host_and_origin(keyed, headers, status):
    response = keyed.http.get("/api/version", headers=ANN | headers)
    assert (response.status_code, "--allow" in response.text) == (status, status == 403)


def test_an_allowed_web_app_may_ask_first_and_gets_only_the_chat_routes(keyed):
    asking = {"Origin": "http://localhost:3000", "Access-Control-Request-Headers": "authorization"}
    response = keyed.http.options("/v1/chat/completions", headers=asking)
    assert (response.status_code, response.headers["Access-Control-Allow-Origin"]) == (204, asking["Origin"])
    assert keyed.http.get("/", headers=asking).status_code == 403


def test_another_address_needs_keys(cli):
    result = cli("serve", "--listen", "0.0.0.0:0")
    assert (result.code, "--keys" in result.err) == (1, True)


@pytest.mark.parametrize("address", ["11534", "127.0.0.1", "127.0.0.1:99999", ":80", "a b:1"])
def test_a_bad_address_is_explained(cli, address):
    assert "such as 127.0.0.1:11534" in cli("serve", "--listen", address).err


def test_a_server_that_would_call_itself_is_refused(cli, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", address := f"127.0.0.1:{free_port()}")
    assert "to itself" in cli("serve", "--listen", address).err


def test_a_port_that_is_taken_is_explained(cli, served):
    assert "already in use" in cli("serve", "--listen", served.url.removeprefix("http://")).err


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it has none"),
        (b"ann secretsecretsecret", "not TOML .at line 1"),
        (b'ann = "secret"', "16 or more"),
        (b'"a/b" = "secretsecretsecret"', "name 1"),
        (b'a = "secretsecretsecret"\nb = "secretsecretsecret"', "the same key"),
        ('ann = "secretsecretsecret"'.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_file_of_keys_is_explained_without_quoting_it(tmp_path, content, cause):
    (tmp_path / "keys.toml").write_bytes(content)
    with pytest.raises(LangQuantError, match=cause) as raised:
        read_keys(tmp_path / "keys.toml")
    assert "secret" not in str(raised.value)


def test_a_file_of_keys_may_come_from_windows(tmp_path):
    (tmp_path / "keys.toml").write_bytes(b'\xef\xbb\xbf# Ours\r\nann = "' + b"a" * 20 + b'"\r\n')
    assert read_keys(tmp_path / "keys.toml").caller({"authorization": ANN["Authorization"]}).holder == "ann"


@pytest.mark.parametrize("path", ["/v1/chat/completions", "/api/chat"])
@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "not JSON"),
        (b'{"model": "\xff"}', "not UTF-8"),
        (b"[]", "not a JSON object"),
        (b'{"temperature": NaN}', "NaN is not a number"),
        (b'{"a":' * 65 + b"1" + b"}" * 65, "more than 64 levels"),
        (b"[" * 1_000_000, "more than 64 levels"),
        (b'{"messages": "Hello"}', "$.messages"),
        (b'{"messages": [{"role": "king", "content": "Hello"}]}', "$.messages[0].role"),
        (b'{"messages": [{"role": "user", "content": 7}]}', "$.messages[0].content"),
        (b'{"messages": [{"role": "system", "content": ""}]}', "no message"),
        (b'{"model": "a\\nb", "messages": [{"role": "user", "content": "Hello"}]}', "not a model's name"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_is_refused_in_its_protocols_shape(served, path, body, cause):
    response = served.http.post(path, content=body)
    error = response.json()["error"]
    assert (response.status_code, served.upstream.calls) == (400, [])
    assert cause in (error["message"] if path.startswith("/v1") else error)


@pytest.mark.parametrize("name", ["hf:someone/model", "/tmp/model.gguf", "openai:other"])
def test_a_client_cannot_name_a_file_a_download_or_another_server(served, name):
    assert served.http.post("/api/chat", json=HELLO | {"model": name}).status_code == 404
    assert served.upstream.requests == []


def test_too_large_a_body_is_refused_before_it_is_sent_or_while_it_comes(served, monkeypatch):
    with socket.create_connection(("127.0.0.1", served.http.base_url.port)) as connection:
        connection.sendall(b"POST /api/chat HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99000000\r\n\r\n")
        assert connection.recv(100).startswith(b"HTTP/1.1 413")
    monkeypatch.setattr(guard, "LARGEST_BODY", 1000)
    assert served.http.post("/api/chat", content=iter([b" " * 600] * 2)).status_code == 413


def test_a_sender_that_stalls_loses_its_place(served, monkeypatch):
    monkeypatch.setattr(guard, "BODY_SECONDS", 0.01)
    with socket.create_connection(("127.0.0.1", served.http.base_url.port)) as connection:
        connection.sendall(b"POST /api/chat HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{")
        assert connection.recv(100).startswith(b"HTTP/1.1 408")


def test_too_many_requests_are_refused_until_one_ends(served, server, monkeypatch):
    monkeypatch.setattr(guard, "MOST_REQUESTS", 2)
    server.responder = lambda call: Reply("One two", hold_after=1)
    with contextlib.ExitStack() as streams:
        for _ in range(2):
            streams.enter_context(served.http.stream("POST", "/api/chat", content=json.dumps(HELLO)))
        response = served.http.get("/api/version")
        assert (response.status_code, response.headers["Retry-After"]) == (429, "1")
    until(lambda: served.http.get("/api/version").is_success)


def test_an_unknown_route_is_explained(served):
    assert "docs/serve.md" in served.http.post("/v1/completions").json()["error"]["message"]


def test_mcp_has_the_same_limit_on_nesting(served):
    assert "64 levels" in served.http.post("/mcp", content=b'{"a":' * 65 + b"1" + b"}" * 65).text
