"""The OpenAPI document, and Swagger UI from files in the installed packages."""

from typing import Any

from fastapi import FastAPI, Request
from fastapi.openapi.utils import get_openapi
from fastapi.responses import HTMLResponse
from fastapi.routing import iter_route_contexts
from fastapi.staticfiles import StaticFiles
from pydantic import TypeAdapter

from kernelshift_server.http.bounds import state_bounds
from kernelshift_server.http.problems import error_schema

DESCRIPTION = """\
Upload labelled source data and unlabelled target data, test them for shift, train an adapted
kernel model, serve it, and watch for the next shift.

Once the service has API keys, each route needs one with the scopes that it names."""

FILE = {"schema": {"type": "string", "format": "binary"}}
_REF = "#/components/schemas/{model}"

# The document needs a key like any other route, so the page asks for one if it is refused.
_DOCS_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><title>kernelshift API</title>
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="static/swagger/favicon-32x32.png">
<link rel="stylesheet" href="static/swagger/swagger-ui.css">
<div id="api"></div>
<script src="static/swagger/swagger-ui-bundle.js"></script>
<script type="module">
let key = "", reply = await fetch("openapi.json");
while (reply.status === 401 && (key = prompt("API key"))) {
  reply = await fetch("openapi.json", { headers: { Authorization: `Bearer ${key.trim()}` } });
}
const body = await reply.json();
if (reply.ok) {
  const onComplete = () => key && ui.preauthorizeApiKey("key", key.trim());
  const ui = SwaggerUIBundle({ spec: body, dom_id: "#api", validatorUrl: null, onComplete });
} else {
  document.getElementById("api").textContent = body.detail;
}
</script>
"""


def documented_body(json_type: Any, *file_types: str) -> dict[str, Any]:
    """`openapi_extra` for a route that reads its own body."""
    schema = TypeAdapter(json_type).json_schema(ref_template=_REF)
    content = {"application/json": {"schema": schema}} | dict.fromkeys(file_types, FILE)
    return {"requestBody": {"required": True, "content": content}}


def document(app: FastAPI) -> dict[str, Any]:
    """FastAPI's document, with our errors in place of its own."""
    result = get_openapi(
        title=app.title, version=app.version, description=DESCRIPTION, routes=app.routes
    )
    schemas = result["components"]["schemas"]
    for name in ("HTTPValidationError", "ValidationError"):
        schemas.pop(name, None)
    for path, operations in result["paths"].items():
        error, media_type = error_schema(path)
        schemas[error.__name__] = error.model_json_schema(mode="serialization")
        content = {media_type: {"schema": {"$ref": _REF.format(model=error.__name__)}}}
        for operation in operations.values():
            if scopes := [scope for need in operation.get("security", ()) for scope in need["key"]]:
                needed = f"Scope: {', '.join(scopes)}."
                operation["description"] = f"{operation.get('description', '')}\n\n{needed}".strip()
            operation["responses"].pop("422", None)
            operation["responses"] |= {
                "4XX": {"description": "Refused. The reply names the cause.", "content": content},
                "5XX": {"description": "Unavailable or failed.", "content": content},
            }
            for body in operation.get("requestBody", {}).get("content", {}).values():
                schemas |= body.get("schema", {}).pop("$defs", {})
    for route in iter_route_contexts(app.routes):
        if getattr(route, "body_field", None):
            for method in route.methods or ():
                content = result["paths"][route.path][method.lower()]["requestBody"]["content"]
                state_bounds(content["application/json"]["schema"], schemas)
    return result


def add_docs_page(app: FastAPI) -> None:
    async def page(request: Request) -> HTMLResponse:
        return HTMLResponse(_DOCS_PAGE)

    app.add_route("/docs", page, include_in_schema=False)
    app.mount("/static/swagger", StaticFiles(packages=[("fastapi_swagger", "resources")]))
