"""The page's routes, and who may use them."""

import hmac
import ipaddress
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from flask import Blueprint, Flask, Response, abort, current_app, request, send_file
from werkzeug.exceptions import HTTPException

from hbprior.inference.runtime import one_off
from hbprior.labelling.classes import checked_name
from hbprior.labelling.page.downloads import DOWNLOADS
from hbprior.labelling.page.room import Room, Visitor
from hbprior.messages import InputError

MOST_BYTES = 100_000  # of a request
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; base-uri 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def create_app(room: Room, secret: str, private_name: str | None) -> Flask:
    """Everything lies under `secret`. A page for this computer alone has a `private_name`."""
    app = Flask(__name__, static_url_path=f"/{secret}/static")
    app.register_blueprint(_routes(room), url_prefix=f"/{secret}")

    @app.before_request
    def admit() -> None:
        if not hmac.compare_digest(request.path.split("/")[1].encode(), secret.encode()):
            abort(403, "Open the whole address that `hbprior label` printed. It is new each run.")
        is_foreign = request.origin and urlsplit(request.origin).netloc != request.host
        # A name that another site has pointed at this computer is another origin too.
        name = urlsplit(f"//{request.host}").hostname
        if is_foreign or (private_name and name != private_name.lower() and not _is_loopback(name)):
            abort(403, "This page takes no requests from other sites.")

    @app.after_request
    def protect(response: Response) -> Response:
        response.headers.update(_HEADERS)
        if request.path.endswith(".js"):  # Windows' registry may call it plain text
            response.mimetype = "text/javascript"
        return response

    @app.errorhandler(InputError)
    def refuse(error: InputError) -> Response:
        return Response(str(error), 400, mimetype="text/plain")

    @app.errorhandler(HTTPException)
    def fail(error: HTTPException) -> Response:
        return Response(error.description, error.code, mimetype="text/plain")

    return app


def _routes(room: Room) -> Blueprint:
    routes = Blueprint("page", __name__)

    @routes.get("/")
    def page() -> Response:
        return current_app.send_static_file("index.html")

    @routes.get("/api/name")
    def name() -> dict[str, Any]:
        """Only to suggest: a colleague's SSH tunnel also ends at this computer."""
        return {
            "who": room.host if _is_loopback(request.remote_addr) and not room.has_host() else ""
        }

    @routes.post("/api/<action>")
    def act(action: str) -> tuple[dict[str, Any], int]:
        if not isinstance(asked := request.get_json(), dict):
            raise InputError("Send a JSON object.")
        visitor = Visitor(*(checked_name(str(asked.get(field, ""))) for field in ("seat", "who")))
        with one_off():
            reply = room.handle(action, visitor, asked)
        return reply, 507 if reply.get("unsaved") else 200

    @routes.get("/download/<kind>")
    def download(kind: str) -> Response:
        if kind not in DOWNLOADS:
            abort(404)
        with one_off():
            name, content = DOWNLOADS[kind](room)
        return send_file(content, as_attachment=True, download_name=name)

    return routes


def _is_loopback(host: str | None) -> bool:
    with suppress(ValueError):
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    return False
