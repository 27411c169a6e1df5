"""`POST /v1/models/{ref}/explain`: the reasons for the answers to a request's rows."""

import numpy as np
from starlette.responses import Response

from kernelshift.errors import InvalidInput
from kernelshift.tables import write_csv
from kernelshift_server.errors import TooLarge
from kernelshift_server.serving.cache import Served
from kernelshift_server.serving.json_arrays import json_reply
from kernelshift_server.serving.native import CSV, after_echoed
from kernelshift_server.serving.scoring import Rows, identifiers

MAX_ROWS = 10_000
# The multiply-adds of one request: about a minute's.
MAX_COST = 2e12


def check_count(served: Served, count: int) -> None:
    limit = int(np.clip(MAX_COST / (served.model.explainer.cost + served.cost), 1, MAX_ROWS))
    if not count:
        raise InvalidInput("The request has no rows. Send at least one.")
    if count > limit:
        raise TooLarge(
            f"This model explains at most {limit:,} rows at a time, not {count:,}. Split them."
        )


def explained(served: Served, rows: Rows, as_csv: bool) -> Response:
    check_count(served, len(rows))
    model, encoded = served.model, served.model.encoder.encode(rows)
    found, echoed = model.explainer.explain(encoded.X), identifiers(served, rows)
    field, answers = served.outputs[0], model.infer(encoded)[0]  # The labels, or the values.
    if as_csv:
        own = {field.removesuffix("s"): answers, "score": found.scores, "baseline": found.baseline}
        names = (f"contribution_{name}" for name in found.columns)
        own |= dict(zip(names, found.contributions.T, strict=True))
        return Response(write_csv(after_echoed(echoed, own)), media_type=CSV)
    heading = {"model": served.name, "version": served.number}
    return json_reply(heading | found._asdict() | {field: answers, "identifiers": echoed})
