"""What an operator can set, each as a `KERNELSHIFT_*` environment variable."""

import base64
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, SecretStr, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

MIB = 2**20
GIB = 2**30
DAY = 24 * 3600

LogLevel = Annotated[
    Literal["DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL"], BeforeValidator(str.upper)
]
Retention = Annotated[float, Field(gt=0, le=1e10)]  # Much longer ago, there are no dates.


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="KERNELSHIFT_", env_ignore_empty=True)

    # Where things live. Without the URLs, everything is in data_dir.
    data_dir: Path = Path("kernelshift-data")
    database_url: SecretStr | None = None
    storage_url: str | None = None
    broker_url: SecretStr | None = None

    models_dir: Path | None = None
    """A folder of model files to serve."""

    api_key: SecretStr | None = None
    webhook_url: SecretStr | None = None
    webhook_secret: SecretStr | None = None
    log_level: LogLevel = "INFO"
    text_model: str | None = None
    """The sentence model: a name on the Hugging Face hub, or a folder."""

    # Limits on input.
    max_upload_bytes: PositiveInt = 8 * GIB
    max_body_bytes: PositiveInt = 256 * MIB
    max_model_bytes: PositiveInt = 2 * GIB
    max_rows: PositiveInt = 20_000_000
    max_columns: PositiveInt = 20_000
    max_sparse_columns: PositiveInt = 5_000_000
    max_classes: PositiveInt = 500
    max_json_depth: PositiveInt = 32
    max_permutations: PositiveInt = 20_000

    # Limits on load.
    max_queued_jobs: PositiveInt = 1_000
    max_heavy_requests: PositiveInt = 8
    model_cache_bytes: PositiveInt = 2 * GIB

    # Jobs. Without job_threads, a job may use every core, at a lower priority than serving.
    job_processes: PositiveInt = 1
    job_threads: PositiveInt | None = None
    job_memory_bytes: PositiveInt = 8 * GIB
    job_seconds: PositiveFloat = 6 * 3600
    job_lease_seconds: float = Field(30, ge=2)  # A runner renews it a few times a second.
    job_retention_seconds: Retention | None = None

    # Monitors.
    monitor_buffer_rows: PositiveInt = 10_000
    monitor_retention_seconds: Retention = 7 * DAY
    monitor_log_seconds: Retention = 180 * DAY
    monitor_log_rows: PositiveInt = 50_000_000

    @field_validator("webhook_secret")
    @classmethod
    def _is_readable(cls, secret: SecretStr | None) -> SecretStr | None:
        _as_key(secret)
        return secret

    @property
    def webhook_key(self) -> bytes:
        return _as_key(self.webhook_secret)


def _as_key(secret: SecretStr | None) -> bytes:
    """A secret of the form `whsec_BASE64` stands for its bytes, and any other for itself."""
    text = secret.get_secret_value() if secret else ""
    return base64.b64decode(text[6:], validate=True) if text.startswith("whsec_") else text.encode()
