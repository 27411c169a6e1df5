"""One JSON object a line on standard error. No line holds a key, a query or a row."""

import logging
from contextvars import ContextVar
from datetime import UTC, datetime

import orjson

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
            line["exception"] = self.formatException(record.exc_info)
        return orjson.dumps(line, default=str).decode()


def configure_logging(level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    # Libraries stay at WARNING: below it, some of them log URLs, statements and bodies.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("kernelshift_server").setLevel(level.upper())
    logging.captureWarnings(True)
