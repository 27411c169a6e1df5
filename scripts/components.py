"""PostgreSQL, Redis and SeaweedFS (for S3) on loopback, for development and the scale-out tests.

    python3 scripts/components.py install        # once; needs micromamba
    .venv/bin/python scripts/components.py run   # prints the settings; runs until Ctrl-C

Passwords and ports are random, and the data is deleted at the end. COMPONENTS_PREFIX says where
the programs are installed.
"""

import argparse
import os
import pwd
import random
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

PACKAGES = ["postgresql=18", "redis-server=8", "seaweedfs=4", "docker-compose=5"]
IS_ROOT = os.geteuid() == 0
# PostgreSQL refuses to run as root, and the user who stands in cannot enter root's home.
_CACHE = Path("/var/cache") if IS_ROOT else Path.home() / ".cache"
PREFIX = Path(os.environ.get("COMPONENTS_PREFIX", _CACHE / "kernelshift-components"))
BIN = PREFIX / "bin"
BUCKET = "kernelshift"
HOST = "127.0.0.1"


def install():
    if not all((BIN / name).exists() for name in ("postgres", "redis-server", "weed")):
        _create(PREFIX, PACKAGES)


def programs(name, *packages):
    """The bin folder of more packages from conda-forge, which are installed on first use."""
    prefix = PREFIX.with_name(f"{PREFIX.name}-{name}")
    record = prefix / "installed.txt"
    if not record.exists() or record.read_text() != " ".join(packages):
        _create(prefix, packages)
        record.write_text(" ".join(packages))
    return prefix / "bin"


def _create(prefix, packages):
    channel = ["--override-channels", "--channel", "conda-forge"]
    command = ["micromamba", "create", "--yes", "--quiet", "--prefix", prefix, *channel]
    subprocess.run([*command, *packages], check=True)


def unused_ports():
    """From below the range of outgoing connections, which could take a port during a restart."""
    for port in random.sample(range(20_000, 32_000), 1_000):
        with suppress(OSError):
            socket.create_server((HOST, port)).close()
            yield port


class Component:
    """A server that can be stopped, and started again with the same port and data."""

    stop_signal = signal.SIGKILL

    def __init__(self, root, ports):
        self.folder = root / type(self).__name__.lower()
        self.folder.mkdir(mode=0o700)
        self.log = self.folder.with_suffix(".log")
        self.port, self.password = next(ports), secrets.token_hex(16)
        self.options = {"cwd": self.folder}
        self.process = None

    def start(self):
        if self.process:
            return
        with self.log.open("a") as log:
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log, **self.options)
        deadline = time.monotonic() + 120
        while not self.is_ready():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{self.folder.name} did not start:\n{self.log.read_text()}")
            time.sleep(0.1)

    def stop(self):
        if self.process:
            self.process.send_signal(self.stop_signal)
            self.process.wait()
            self.process = None


class PostgreSQL(Component):
    stop_signal = signal.SIGQUIT  # Like a crash, but it takes its child processes along.

    def __init__(self, root, ports):
        super().__init__(root, ports)
        (self.folder / "password").write_text(self.password)
        if IS_ROOT:
            user = pwd.getpwnam("nobody")
            self.options |= {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
            for path in (self.folder, self.folder / "password"):
                os.chown(path, user.pw_uid, user.pw_gid)
        setup = ["-U", "kernelshift", "--pwfile=password", "--auth=scram-sha-256", "--no-sync"]
        subprocess.run(
            [BIN / "initdb", "-D", "data", "--encoding=UTF8", "--locale=C", *setup],
            check=True,
            stdout=subprocess.DEVNULL,
            **self.options,
        )
        self.command = [BIN / "postgres", "-D", "data", "-h", HOST, "-p", str(self.port), "-k", ""]

    def url(self, database="postgres"):
        return f"postgresql://kernelshift:{self.password}@{HOST}:{self.port}/{database}"

    def execute(self, statement):
        return subprocess.run([BIN / "psql", "-qXc", statement, self.url()], capture_output=True)

    def is_ready(self):
        return self.execute("SELECT 1").returncode == 0


class Redis(Component):
    def __init__(self, root, ports):
        super().__init__(root, ports)
        self.url = f"redis://:{self.password}@{HOST}:{self.port}/0"
        address = ["--bind", HOST, "--port", str(self.port)]
        self.command = [
            BIN / "redis-server",
            *address,
            "--requirepass",
            self.password,
            "--save",
            "",
        ]

    def execute(self, *words):
        command = [BIN / "redis-cli", "-h", HOST, "-p", str(self.port), "-a", self.password, *words]
        return subprocess.run(command, capture_output=True, text=True).stdout.strip()

    def is_ready(self):
        return self.execute("PING") == "PONG"


class SeaweedFS(Component):
    def __init__(self, root, ports):
        super().__init__(root, ports)
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://{HOST}:{self.port}",
            "AWS_ACCESS_KEY_ID": "kernelshift",
            "AWS_SECRET_ACCESS_KEY": self.password,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        # Growing by its usual seven volumes holds up writes for 15 seconds after a start.
        self.options["env"] = (
            os.environ | self.environment | {"WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}
        )
        flags = {"dir": ".", "ip": HOST, "ip.bind": HOST, "master.telemetry": "false"}
        flags |= {"s3.port": self.port, "s3.port.grpc": next(ports), "s3.port.iceberg": 0}
        for part in ("master", "volume", "filer"):
            flags |= {f"{part}.port": next(ports), f"{part}.port.grpc": next(ports)}
        for part in ("filer", "s3"):
            flags[f"{part}.localSocket"] = self.folder / f"{part}.sock"
        self.command = [BIN / "weed", "server", "-s3", *(f"-{k}={v}" for k, v in flags.items())]

    def is_ready(self):
        """Its port opens seconds before it can store anything."""
        with suppress(Exception):
            socket.create_connection((HOST, self.port)).close()
            store = self.filesystem()
            store.makedirs(BUCKET, exist_ok=True)
            store.pipe_file(f"{BUCKET}/ready", b"yes")
            return store.cat_file(f"{BUCKET}/ready") == b"yes"

    def filesystem(self):
        from s3fs import S3FileSystem

        return S3FileSystem(
            endpoint_url=self.environment["AWS_ENDPOINT_URL"],
            key=self.environment["AWS_ACCESS_KEY_ID"],
            secret=self.password,
            use_listings_cache=False,
        )


class Components:
    def __init__(self, root):
        ports = unused_ports()
        self.postgresql = PostgreSQL(root, ports)
        self.redis = Redis(root, ports)
        self.store = SeaweedFS(root, ports)

    def __iter__(self):
        return iter((self.postgresql, self.redis, self.store))

    def start(self):
        for component in self:
            component.start()

    def new_installation(self):
        """Settings for a service with an empty database and its own folder in the bucket."""
        name = f"ks_{secrets.token_hex(6)}"
        self.postgresql.execute(f"CREATE DATABASE {name}").check_returncode()
        return {
            "database_url": self.postgresql.url(name),
            "broker_url": self.redis.url,
            "storage_url": f"s3://{BUCKET}/{name}",
        }


@contextmanager
def running():
    root = Path(tempfile.mkdtemp(prefix="kernelshift-"))
    root.chmod(0o711)
    components = ()
    try:
        components = Components(root)
        components.start()
        yield components
    finally:
        for component in components:
            component.stop()
        shutil.rmtree(root)


def run():
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), running() as components:
        settings = components.new_installation()
        variables = {f"KERNELSHIFT_{name.upper()}": value for name, value in settings.items()}
        for name, value in (variables | components.store.environment).items():
            print(f"export {name}={value}", flush=True)
        signal.pause()


if __name__ == "__main__":
    actions = {"install": install, "run": run}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("action", choices=actions)
    actions[parser.parse_args().action]()
