"""PostgreSQL and Redis with self-signed certificates."""

import os
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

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


def test_sslmode_means_what_it_does_to_libpq(served, folder):
    name, url, _ = served
    (other,) = NAMES.keys() - {name}
    trusting, mistrusting = (f"&sslrootcert={folder}/{each}.crt" for each in (name, other))
    modes = ("disable", "prefer", "require", "verify-ca", "verify-full")
    for options in (mode + root for mode in modes for root in (trusting, mistrusting)):
        query = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
        psql = [BIN / "psql", "-XAtc", query, f"{url}?sslmode={options}"]
        answer = subprocess.run(psql, capture_output=True, text=True).stdout.strip()
        expected = {"t": "encrypted", "f": "plain", "": "refused"}[answer]
        if options == f"prefer{mistrusting}":
            expected = "encrypted"  # libpq falls back to no encryption at all.
        assert connection_to(f"{url}?sslmode={options}") == expected, options
    assert connection_to(url) == connection_to(f"{url}?sslmode=require") == "encrypted"
    assert connection_to(f"{url}?sslrootcert=system") == "refused"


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
