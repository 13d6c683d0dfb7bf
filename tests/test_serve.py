"""`firth serve`, over real sockets."""

import json
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from jobs import SAVED
from prometheus_client.parser import text_string_to_metric_families
from servers import process, threaded
from toys import labelled

import firth
from firth.serve import runner

SECRET = "zanzibar"  # a word that must never reach a log


@pytest.fixture(scope="module")
def client(classifier):
    with threaded(classifier, max_body=50_000, max_batch=100) as found:
        yield found


def post(client, route, *texts, **options):
    response = client.post(route, content=json.dumps({"texts": texts} | options))
    assert response.status_code == 200, response.text
    return next(iter(response.json().values()))


def counts(client, name):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {(*s.labels.values(),): s.value for f in families for s in f.samples if s.name == name}


@pytest.mark.parametrize(
    ("name", "text", "options"),
    [
        ("classifier", "the cat and a plum", {"top_k": 2, "min_probability": 0.9}),
        ("linear-multilabel-encoder", "the cat and a plum", {}),
        ("imported-fasttext", "cat", {}),
        ("han", "The cat. A plum!", {}),
        ("tagger", "Then Zed Quoson sailed to Port Mib.", {}),
        ("language-model", "cat", {"length": 5, "temperature": 1, "seed": 3}),
        ("cove", "plum pear", {"beam": 2}),
        ("memory-network", "Ann went to the barn. Where is Ann?", {}),
    ],
)
def test_predictions_are_those_of_the_command(name, text, options, ask):
    path, flags = (
        SAVED[name],
        [f"--{k.replace('_', '-')}={v}" for k, v in options.items()],
    )
    with threaded(firth.load(path)) as client:
        assert post(client, "/predict", text, **options) == ask("predict", path, *flags, stdin=text)
        if "/explain" in client.get("/model").json()["routes"]:
            assert post(client, "/explain", text) == ask("explain", path, text)


@pytest.mark.parametrize("path", SAVED.values(), ids=lambda path: path.stem)
def test_every_kind_of_model_answers_on_each_of_its_routes(path):
    model = firth.load(path)
    with threaded(model) as client:
        facts, text = client.get("/model").json(), "The cat went. Where is the cat?"
        if model.kind in ("verification", "siamese"):
            text = [[text, text], text]
        elif model.kind == "reader":
            text = [text, text]
        elif width := facts.get("symbolic_columns"):
            text = ",".join("a" * width)
        elif len(columns := facts.get("columns", ())) > 1 and "label" not in columns:
            text = ["a"] * len(columns)
        assert ("/predict" in facts["routes"]) == hasattr(model, "predict")
        assert ("/explain" in facts["routes"]) == hasattr(model, "explain")
        assert ("/encode" in facts["routes"]) == hasattr(model, "encode")
        for route in set(facts["routes"]) - {"/ask"}:  # which has its own test
            options = (
                {"among": ["a dog"]}
                if route == "/similar" and model.kind in ("pretrained", "encoder")
                else {}
            )
            if route == "/similar" and not options:
                text = (
                    firth.read_vectors(path).keys[0]
                    if model.kind not in ("doc2vec", "index")
                    else "cat"
                )
            assert len(post(client, route, text, text, **options)) == 2
            assert post(client, route) == []


def test_vectors_and_neighbours_are_the_librarys():
    vectors = firth.read_vectors(SAVED["skipgram"])
    with threaded(vectors) as client:
        np.testing.assert_array_equal(post(client, "/encode", "a cat"), vectors.encode(["a cat"]))
        (found,) = post(client, "/similar", "cat plum", minus=["dog"], top_k=3)
        expected = vectors.similar(["cat", "plum"], 3, minus="dog")
        assert [row["key"] for row in found] == [key for key, _ in expected]
        assert client.post("/similar", json={"texts": ["qqq"]}).status_code == 422
        assert "/encode, /similar" in client.post("/predict", json={"texts": []}).json()["detail"]


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        (b'{"texts": ["a"', 400, "not JSON"),
        (b'{"texts": ["\xff"]}', 400, "UTF-8"),
        (b"[" * 20_000, 400, "cannot be read"),
        (b"", 422, "not a JSON object"),
        (b'["a"]', 422, "not a JSON object"),
        (b'{"texts": "a"}', 422, "list"),
        (b'{"texts": ["a", 1]}', 422, "'texts'[1]"),
        (b'{"texts": [], "topk": 2}', 422, "topk"),
        (b'{"texts": [], "min_probability": NaN}', 422, "min_probability"),
        (json.dumps({"texts": ["a"] * 101}), 413, "101 texts, and the limit is 100"),
        (b" " * 50_001, 413, "50,000 bytes"),
        ([b" " * 30_000] * 2, 413, "50,000 bytes"),  # in chunks, with no length given
    ],
    ids=range(12),
)
def test_a_bad_request_gets_one_clear_sentence(client, body, status, words):
    response = client.post("/predict", content=iter(body) if isinstance(body, list) else body)
    assert (response.status_code, words in response.json()["detail"]) == (status, True)


def test_half_a_surrogate_pair_comes_back_as_it_went(client):
    assert post(client, "/predict", "cat \ud800")[0]["text"] == "cat \ud800"


def test_requests_that_share_a_batch_get_their_own_answers(client, classifier):
    texts, labels = labelled(200, seed=5)
    before = counts(client, "firth_texts_total").get(("/predict",), 0)
    with ThreadPoolExecutor(16) as pool:
        found = list(
            pool.map(lambda i: post(client, "/predict", *texts[i : i + 2]), range(0, 200, 2))
        )
    assert [(r["text"], r["label"]) for pair in found for r in pair] == [
        *zip(texts, labels, strict=True)
    ]
    assert counts(client, "firth_texts_total")["/predict",] == before + 200


def test_overload_is_refused_and_so_is_a_long_wait(classifier, monkeypatch):
    entered, go, attempt = threading.Event(), threading.Event(), runner.attempt
    monkeypatch.setattr(
        runner, "attempt", lambda *job: (entered.set(), go.wait(), attempt(*job))[2]
    )
    with threaded(classifier, max_pending=3) as client, ThreadPoolExecutor(8) as pool:
        first = pool.submit(client.post, "/predict", json={"texts": ["cat"]})
        entered.wait()
        monkeypatch.setattr(runner, "WAIT_SECONDS", -1)
        rest = [pool.submit(client.post, "/predict", json={"texts": ["cat"]}) for _ in range(6)]
        while sum(future.done() for future in rest) < 4:
            time.sleep(0.01)
        health, held = client.get("/health").status_code, sum(not f.done() for f in rest)
        go.set()
        assert (health, held, first.result().status_code) == (200, 2, 200)
        assert {(f.result().status_code, f.result().headers["Retry-After"]) for f in rest} == {
            (503, "1")
        }


def test_a_fault_is_logged_without_the_text(classifier, monkeypatch, caplog):
    with threaded(classifier) as client:
        monkeypatch.setattr(firth.Classifier, "_decide", lambda _, texts, **__: {}[texts[0]])
        assert client.post("/predict", json={"texts": [SECRET]}).status_code == 500
    assert "KeyError" in caplog.text
    assert SECRET not in caplog.text


@pytest.mark.parametrize("name", ["classifier", "skipgram", "memory-network", "verification"])
def test_schemathesis_finds_no_server_error(name, tmp_path):
    with threaded(firth.load(SAVED[name])) as client:
        checks = "not_a_server_error,status_code_conformance,response_schema_conformance"
        command = [
            Path(sys.executable).with_name("schemathesis"),
            "run",
            f"{client.base_url}/openapi.json",
        ]
        command += ["--checks", checks, "-n", "25", "--seed", "0", "--phases", "coverage,fuzzing"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout
        assert sum(counts(client, "firth_requests_total").values()) > 50


@pytest.mark.parametrize("workers", [1, 2])
def test_a_process_guards_logs_no_text_and_finishes_its_requests(workers):
    flags, key = ["--workers", workers], {"Authorization": "Bearer open-sesame"}
    with process(SAVED["memory-network"], *flags, FIRTH_TOKEN="open-sesame") as (
        server,
        client,
    ):
        assert client.base_url.host == "127.0.0.1"
        assert client.get("/health").json() == {"status": "ok"}
        body = json.dumps({"texts": [f"Ann went to {SECRET}. Where is Ann?"]})
        for headers in ({}, {"Authorization": "Bearer open"}, {"Authorization": "open-sesame"}):
            assert client.post("/predict", content=body, headers=headers).status_code == 401
        assert client.get("/model").status_code == client.get("/metrics").status_code == 401
        client.headers.update(key | {"Connection": "close"})
        for _ in range(20):
            assert SECRET in client.post("/predict", content=body).json()["warnings"][0]
        assert client.get(f"/{SECRET}?q={SECRET}").status_code == 404
        assert counts(client, "firth_texts_total") == {("/predict",): 20}
        assert SECRET not in client.get("/metrics").text

        with socket.create_connection(("127.0.0.1", client.base_url.port)) as slow:
            head = "POST /predict HTTP/1.1\r\nHost: localhost\r\n"
            head += f"Authorization: {key['Authorization']}\r\n"
            slow.sendall(
                f"{head}Expect: 100-continue\r\nContent-Length: {len(body)}\r\n\r\n".encode()
            )
            assert b"100 Continue" in slow.recv(1000)
            server.send_signal(signal.SIGTERM)
            time.sleep(1)
            slow.sendall(body.encode())
            assert re.search(rb'200 OK.*"answer"', slow.makefile("rb").read(), re.S)
        assert (*server.communicate(), server.returncode) == ("", "", 0)


@pytest.mark.parametrize(
    ("headers", "allowed", "status"),
    [
        ({"Host": "localhost:8000"}, {}, 200),
        ({"Host": "[::1]:8000"}, {}, 200),
        ({"Host": "site.example"}, {}, 403),
        ({"Host": "localhost.site.example"}, {}, 403),
        ({"Host": "site.example:80", "Origin": "http://site.example:80"}, {}, 403),
        ({"Host": "Site.example:80"}, {"hosts": ["site.example"]}, 200),
        ({"Origin": "https://site.example"}, {}, 403),
        ({"Origin": "null"}, {}, 403),
        ({"Origin": "http://localhost:3000"}, {}, 403),
        ({"Origin": "https://site.example"}, {"origins": ["https://site.example"]}, 200),
        ({"Origin": "https://other.example"}, {"origins": ["https://site.example"]}, 403),
    ],
)
def test_other_hosts_and_origins_are_refused_unless_allowed(classifier, headers, allowed, status):
    with threaded(classifier, **allowed) as client:
        reply = client.post("/predict", json={"texts": ["cat"]}, headers=headers)
        assert reply.status_code == client.get("/model", headers=headers).status_code == status
        shared = "origins" in allowed and status == 200
        assert ("Access-Control-Allow-Origin" in reply.headers) == shared
        asking = headers | {"Access-Control-Request-Method": "POST"}
        assert client.options("/predict", headers=asking).is_success == shared


def test_it_warns_when_exposed_without_a_token(run, monkeypatch):
    monkeypatch.setattr("firth.serve.server._free", lambda host, port: (host, port))
    for stub in ("uvicorn.run", "firth.serve.server._watch", "signal.signal"):
        monkeypatch.setattr(stub, lambda *_, **__: None)
    command = "serve", SAVED["linear"]
    assert "FIRTH_TOKEN" in run(*command, "--host", "0.0.0.0").stderr
    assert not run(*command).stderr
    monkeypatch.setenv("FIRTH_TOKEN", "x")
    assert not run(*command, "--host", "0.0.0.0").stderr
    monkeypatch.setenv("FIRTH_TOKEN", "")
    assert "set but empty" in run(*command, status=2).stderr


def test_a_port_in_use_is_one_message(run):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        said = run("serve", SAVED["linear"], "--port", port, status=2).stderr
    assert f"port {port}: Address already in use" in said


def test_the_page_shows_the_answer_and_why_and_keeps_text_as_text(classifier, open_page):
    text = "😀 <img src=x onerror=alert(1)> the hammer"
    with threaded(classifier, token="key") as client:
        page = open_page(str(client.base_url))
        page.fill("#text", text)
        page.press("#text", "Enter")
        page.fill("#token", "key")  # which appears once the server has asked
        page.click("button")
        assert page.inner_text("#result td") == "tools"
        assert page.inner_text(".weighed") == text
        assert "hammer" in page.locator("mark").all_inner_texts()
        chances, words = page.locator("table").all_inner_texts()
        assert f"{classifier.predict_proba([text]).max():.1%}" in chances
        assert words.startswith("hammer")


@pytest.mark.parametrize(
    ("name", "text", "shown"),
    [
        ("tagger", "Rain fell on Port Mib.", "Port Mib PLACE"),
        ("memory-network", "Ann went to the barn. Where is Ann?", "Influence"),
        ("attribution", "the cat and the dog", "Probabilities"),
        ("verification", "the cat and the dog", "same author"),
        ("language-model", "cat", "cat"),
        ("cove", "plum pear", "mulp"),
        ("skipgram", "cat", "Nearest"),
        ("bag", "the cat", "values"),
    ],
)
def test_the_page_has_a_view_for_each_job(name, text, shown, open_page):
    with threaded(firth.load(SAVED[name])) as client:
        page = open_page(str(client.base_url))
        for box in page.locator("textarea").all():
            box.fill(text)
        page.click("button")
        page.wait_for_selector("#result > *")
        assert shown in page.inner_text("#result")


def test_an_encoder_answers_openais_client():
    from openai import OpenAI, UnprocessableEntityError

    model, texts = firth.load(SAVED["skipgram"]), ["the cat", "a plum"]
    with threaded(model, token="key") as client:
        openai = OpenAI(base_url=f"{client.base_url}/v1", api_key="key", http_client=client)
        for form in ({}, {"encoding_format": "float"}):
            reply = openai.embeddings.create(model="any", input=texts, **form)
            np.testing.assert_array_equal([x.embedding for x in reply.data], model.encode(texts))
        assert len(openai.embeddings.create(model="any", input="cat").data) == 1
        with pytest.raises(UnprocessableEntityError) as refused:
            openai.embeddings.create(model="any", input="cat", dimensions=1)
        assert "dimensions" in refused.value.response.json()["detail"]


def test_a_check_warms_the_model_without_listening(run):
    assert "ready to serve" in run("serve", SAVED["linear"], "--dry-run").stderr
    assert "no-such.firth" in run("serve", "no-such.firth", "--dry-run", status=2).stderr
