"""One JSON object a line on standard error. No line holds a key, a query or a row."""

import logging
import traceback
from contextvars import ContextVar
from datetime import UTC, datetime

import orjson

from kernelshift_server.errors import ServiceError

request_id: ContextVar[bytes] = ContextVar("request_id", default=b"")

# Whatever else a record has came through `extra`.
_BUILT_IN = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname,
            "logger": record.name,
            "pid": record.process,
            "message": record.getMessage(),
        }
        if current := request_id.get():
            line["request_id"] = current.decode()
        line |= {key: value for key, value in vars(record).items() if key not in _BUILT_IN}
        if record.exc_info and record.exc_info[1]:
            line["exception"] = _describe(record.exc_info[1])
        return orjson.dumps(line, default=str).decode()


def _describe(error: BaseException) -> str:
    """A traceback without the messages of errors about values, which tend to quote them."""
    is_safe = isinstance(error, ServiceError | OSError | ImportError | AttributeError | NameError)
    frames = "".join(traceback.format_tb(error.__traceback__))
    cause = f"{_describe(error.__cause__)}\nwhich caused\n" if error.__cause__ else ""
    return f"{cause}{frames}{type(error).__name__}{f': {error}' if is_safe else ''}"


def log_failure(error: Exception) -> None:
    logging.getLogger(__name__).error("A request failed", exc_info=error)


def configure_logging(level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    # Libraries stay at WARNING: below it, some of them log URLs, statements and bodies.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("kernelshift_server").setLevel(level.upper())
    logging.captureWarnings(True)
