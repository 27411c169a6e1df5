"""PostgreSQL and Redis with self-signed certificates."""

import os
import subprocess
import tempfile
from contextlib import closing
from itertools import product
from pathlib import Path
from urllib.parse import urlencode

import pytest
from sqlalchemy import text

from kernelshift_server.errors import Unavailable
from kernelshift_server.jobs.broker import Broker
from kernelshift_server.platform.db import Database
from kernelshift_server.settings import Settings
from scripts.components import BIN, HOST, PostgreSQL, Redis, unused_ports
from tests.server.backends import scale_out_only

pytestmark = scale_out_only

NAMES = {"ours": f"IP:{HOST}", "misnamed": "DNS:elsewhere.invalid"}


@pytest.fixture(scope="module")
def folder():
    """Holds NAME.crt and NAME.key, where PostgreSQL's user can reach them."""
    with tempfile.TemporaryDirectory() as path:
        Path(path).chmod(0o711)
        for name, subject in NAMES.items():
            request = f"req -x509 -newkey rsa:2048 -nodes -subj /CN={name} -keyout {name}.key"
            request += f" -out {name}.crt -addext subjectAltName={subject}"
            subprocess.run([BIN / "openssl", *request.split()], cwd=path, check=True)
        yield Path(path)


@pytest.fixture(scope="module", params=NAMES)
def served(request, folder):
    """The name of the certificate that both show, PostgreSQL's URL, and Redis's."""
    (root := folder / request.param).mkdir(mode=0o711)
    certificate, key = root.with_suffix(".crt"), root.with_suffix(".key")
    ports = unused_ports()
    postgresql, redis, tls_port = PostgreSQL(root, ports), Redis(root, ports), next(ports)
    os.chown(key, postgresql.folder.stat().st_uid, -1)
    postgresql.command += ["-l", f"--ssl_cert_file={certificate}", f"--ssl_key_file={key}"]
    redis.command += ["--tls-port", str(tls_port), "--tls-auth-clients", "no"]
    redis.command += ["--tls-cert-file", certificate, "--tls-key-file", key]
    try:
        postgresql.start()
        redis.start()
        yield request.param, postgresql.url(), f"rediss://:{redis.password}@{HOST}:{tls_port}/0"
    finally:
        postgresql.stop()
        redis.stop()


def connection_to(url):
    with closing(Database(Settings(database_url=url))) as database:
        try:
            with database.transaction() as db:
                is_tls = db.scalar(text("SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"))
        except Unavailable:
            return "refused"
    return "encrypted" if is_tls else "plain"


@pytest.mark.parametrize("in_url", [True, False])
def test_sslmode_means_what_it_does_to_psql(served, folder, monkeypatch, in_url):
    _, plain_url, _ = served
    roots = ["system", "", *(f"{folder}/{name}.crt" for name in NAMES)]
    outcomes = set()
    for mode, root in product(("disable", "prefer", "require", "verify-ca", "verify-full"), roots):
        options = {"sslmode": mode} | ({"sslrootcert": root} if root else {})
        url = f"{plain_url}?{urlencode(options)}" if in_url else plain_url
        with monkeypatch.context() as patch:
            # A public authority must count for nothing unless the root is `system`.
            patch.setenv("SSL_CERT_FILE", f"{folder}/ours.crt")
            for name, value in ({} if in_url else options).items():
                patch.setenv(f"PG{name.upper()}", value)
            query = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
            psql = subprocess.run([BIN / "psql", "-XAtc", query, url], capture_output=True)
            expected = {b"t": "encrypted", b"f": "plain", b"": "refused"}[psql.stdout.strip()]
            assert connection_to(url) == expected, options
        outcomes.add(expected)
    assert len(outcomes) == 3


def test_the_password_can_come_from_pgpassword(components, monkeypatch):
    password = components.postgresql.password
    url = components.postgresql.url().replace(f":{password}", "")
    assert connection_to(url) == "refused"
    monkeypatch.setenv("PGPASSWORD", password)
    assert connection_to(url) == "plain"


def test_require_refuses_a_server_without_tls(components):
    assert connection_to(components.postgresql.url()) == "plain"
    assert connection_to(f"{components.postgresql.url()}?sslmode=require") == "refused"


def test_rediss_checks_the_certificate_and_its_name(served, folder, database, monkeypatch):
    name, _, url = served

    def answers(url):
        try:
            Broker(Settings(broker_url=url), database).check()
        except Unavailable:
            return False
        return True

    assert not answers(url)
    assert answers(f"{url}?ssl_ca_certs={folder}/{name}.crt") == (name == "ours")
    monkeypatch.setenv("SSL_CERT_FILE", f"{folder}/{name}.crt")
    assert answers(url) == (name == "ours")
