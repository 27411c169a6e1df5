import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.server.models import named, numbers, register, upload

KEY = "a-long-enough-test-key"
CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
]


def test_every_reference_in_the_document_resolves(client):
    document = client.get("/openapi.json").json()

    references = set(re.findall(r'"\$ref": "([^"]+)"', json.dumps(document)))

    assert "#/components/schemas/RowsRequest" in references
    assert references <= {f"#/components/schemas/{n}" for n in document["components"]["schemas"]}


def test_the_docs_page_needs_no_other_host(client):
    links = re.findall(r'(?:src|href)="([^"]+)"', client.get("/docs").text)

    assert len(links) == 3
    for link in links:
        assert "//" not in link
        assert client.get(f"/{link}").status_code == 200


@pytest.mark.slow
@pytest.mark.parametrize("names", ["generated", "existing"])
def test_schemathesis_finds_no_server_error_and_no_schema_violation(make_server, tmp_path, names):
    server = make_server(api_key=KEY)
    register(server.http, "digits")
    register(server.http, "digits")
    dataset = upload(server.http, named(numbers(seed=1)) | {"y": ["no", "yes"] * 60}, label="y")
    options = ["--max-examples=15", "--phases=examples,coverage,fuzzing"]
    if names == "existing":  # Or most requests would end at a 404.
        known = {"ref": "digits", "name": "digits", "id": dataset, "body.dataset": dataset}
        lines = [f'"{name}" = "{value}"' for name, value in known.items()]
        (tmp_path / "schemathesis.toml").write_text("\n".join(["[parameters]", *lines]))
        options = ["--max-examples=30", "--phases=fuzzing", "--exclude-method=DELETE"]

    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json"]
    command += [f"--header=Authorization: Bearer {KEY}", f"--checks={','.join(CHECKS)}", *options]
    command += ["--seed=1", "--generation-database=none", "--suppress-health-check=all"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert result.returncode == 0, result.stdout + server.log.read_text()[-3000:]
    assert '"level":"ERROR"' not in server.log.read_text()
