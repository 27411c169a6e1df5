"""`kernelshift serve` as a real process."""

import asyncio
import json
import socket
import subprocess
from collections import Counter

import httpx
import numpy as np
import psutil
import pytest

from tests.server.keys import KEY
from tests.server.models import metric, numeric_model, register
from tests.server.process import wait_until

PREDICT = "/v1/models/m/predict"
ROW = [2.0, -2.0, 0.0]


def raw_request(body, *headers):
    lines = [f"POST {PREDICT} HTTP/1.1", "Host: localhost", "Content-Type: application/json"]
    return "\r\n".join([*lines, f"Content-Length: {len(body)}", *headers, "", body]).encode()


def test_logs_are_json_without_keys_or_rows_and_shutdown_finishes_requests(make_server):
    server = make_server(api_key=KEY, log_level="DEBUG")
    register(server.http)
    server.http.post(PREDICT, json={"rows": [[0.123456, 0, 0]]}, headers={"X-Request-ID": "mine"})
    refused = server.http.post(f"{PREDICT}?key={KEY}", json={"rows": [["private", 0, 0]]})
    server.http.get("/v1/models", headers={"Authorization": f"Bearer wrong-{KEY}"})

    request = raw_request(json.dumps({"rows": [ROW]}), f"X-API-Key: {KEY}", "Expect: 100-continue")
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(request[:-5])
        assert b"100 Continue" in connection.recv(1000)
        server.process.terminate()
        wait_until(lambda: not server.is_listening())
        connection.sendall(request[-5:])
        assert b'"labels":["yes"]' in connection.makefile("rb").read()
    server.process.wait(30)

    text = server.log.read_text()
    assert [secret for secret in (KEY, "private", "0.123456") if secret in text] == []
    lines = [json.loads(line) for line in text.splitlines()[1:]]
    statuses = {line["request_id"]: line["status"] for line in lines if "status" in line}
    assert (statuses["mine"], statuses[refused.json()["request_id"]]) == (200, 422)


@pytest.mark.slow
def test_serving_loads_nothing_that_only_training_needs(make_server):
    server = make_server()
    register(server.http)
    assert server.http.post(PREDICT, json={"rows": [ROW]}).is_success

    libraries = " ".join(part.path for part in psutil.Process(server.process.pid).memory_maps())

    unwanted = ["llvmlite", "sklearn", "pandas", "scipy/optimize", "scipy/ndimage"]
    assert "/numpy/" in libraries
    assert [name for name in unwanted if f"/{name}/" in libraries] == []


@pytest.mark.slow
def test_the_demo_prints_a_curl_line_that_works_also_after_a_restart(make_server):
    server = make_server("--demo")

    def curl_lines():
        return [line for line in server.log.read_text().splitlines() if line.startswith("curl ")]

    for count in (1, 2):
        wait_until(lambda count=count: len(curl_lines()) == count, 300)
        reply = subprocess.run(curl_lines()[-1], shell=True, capture_output=True, check=True)
        assert (json.loads(reply.stdout)["labels"], json.loads(reply.stdout)["version"]) == ([1], 1)
        server.stop()
        server.start()
    assert len(server.http.get("/v1/datasets").json()["items"]) == 2


async def many_predictions(port, count):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    request, answers = raw_request(json.dumps({"rows": [ROW]})), Counter()
    for _ in range(count):
        writer.write(request)
        head = await reader.readuntil(b"\r\n\r\n")
        length = int(head.split(b"content-length: ")[1].split()[0])
        answers[int(head.split()[1]), await reader.readexactly(length)] += 1
    writer.close()
    return answers


async def predictions_during_flips(server, count):
    clients = asyncio.gather(*(many_predictions(server.port, count // 20) for _ in range(20)))
    flips = 0
    async with httpx.AsyncClient(base_url=server.url, trust_env=False) as http:
        while not clients.done():
            flips += 1
            body = {"version": 1 + flips % 2}
            (await http.put("/v1/models/m/aliases/production", json=body)).raise_for_status()
            await asyncio.sleep(0.03)
    return sum(await clients, Counter()), flips


@pytest.mark.slow
def test_100_000_requests_to_two_processes_while_an_alias_flips(make_server):
    server = make_server("--workers", "2")
    models = {1: numeric_model(), 2: numeric_model(by=1)}
    for model in models.values():
        register(server.http, model=model)
    workers = [
        p for p in psutil.Process(server.process.pid).children() if "spawn_main" in str(p.cmdline())
    ]
    wait_until(lambda: server.log.read_text().count('"Ready"') == 2)

    def memory():
        return np.array([worker.memory_info().rss for worker in workers]) / 2**20

    asyncio.run(predictions_during_flips(server, 10_000))
    before = memory()
    answers, flips = asyncio.run(predictions_during_flips(server, 100_000))
    print(f"{flips} flips; MiB before {before.round(1)}, after {memory().round(1)}")

    assert {status for status, _ in answers} == {200}
    assert answers.total() == 100_000
    replies = [json.loads(body) for _, body in answers]
    assert {reply["version"] for reply in replies} == {1, 2}
    for reply in replies:
        expected = models[reply["version"]].decision_function(np.array([ROW]))
        assert reply["scores"] == pytest.approx(expected)
    assert len(workers) == 2
    assert (memory() - before).max() < 10
    assert metric(server.http, "kernelshift_predicted_rows_total", model="m") == 110_000
    assert metric(server.http, "kernelshift_prediction_seconds_count", model="m") == 110_000

    server.kill()
    wait_until(lambda: not server.is_listening(), 20)
