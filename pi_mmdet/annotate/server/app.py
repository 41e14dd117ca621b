"""The labelling page and its API.

A labeller's token is the fragment of their link, which browsers put in no request line and no Referer. The page
sends it in a header, with every vote and for every picture. No cookie is set, so another site cannot forge a request.
"""

import logging
from collections.abc import Collection
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import msgspec
from flask import Flask, Response, abort, g, jsonify, request
from waitress import create_server
from werkzeug.exceptions import HTTPException

from pi_mmdet.annotate.server.store import VoteStore
from pi_mmdet.annotate.tasks.crops import outline_in
from pi_mmdet.annotate.tasks.folder import VIEWS, TaskSet, has_pictures, picture_name
from pi_mmdet.annotate.tasks.scheme import UNDO_KEY
from pi_mmdet.core.errors import InputError

_MAX_REQUEST_BYTES = 100_000
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src blob: data:; frame-ancestors 'none'; base-uri 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_log = logging.getLogger(__name__)


class _Message(msgspec.Struct):
    """The body of a POST. `skip` holds the items whose pictures the page could not show."""

    item: str = ""
    answer: str = ""
    skip: Annotated[frozenset[str], msgspec.Meta(max_length=2000)] = frozenset()


def create_app(folder: Path, tasks: TaskSet, store: VoteStore) -> Flask:
    """The WSGI application for a task folder."""
    app = Flask(__name__, static_folder="page", static_url_path="/page")
    app.config["MAX_CONTENT_LENGTH"] = _MAX_REQUEST_BYTES
    items = {item.item: item for item in tasks.items}
    reported: set[str] = set()

    def message(*, about_item: bool) -> _Message:
        try:
            body = msgspec.json.decode(request.get_data(), type=_Message)
        except (ValueError, RecursionError) as error:
            abort(400, str(error))
        if about_item and body.item not in items:
            abort(404, f"There is no item {body.item!r}.")
        return body

    def turn(skip: Collection[str], outcome: str = "saved") -> Response:
        broken = items.keys() & skip
        for item in broken - reported:
            reported.add(item)
            _log.warning("The page could not show item %s (%s), and skipped it.", item, items[item].image)
        return jsonify(outcome=outcome, **asdict(store.turn(g.voter, broken)))

    @app.before_request
    def identify() -> None:
        if request.endpoint not in ("page", "static"):
            g.voter = store.labeller(request.headers.get("Authorization", "").removeprefix("Bearer "))
            if g.voter is None:
                abort(401, "This needs a labeller's private link.")

    @app.after_request
    def protect(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    @app.errorhandler(HTTPException)
    def refuse(error: HTTPException) -> tuple[Response, int]:
        return jsonify(error=error.description), error.code or 500

    @app.errorhandler(InputError)
    def store_failed(error: InputError) -> tuple[Response, int]:
        _log.error("%s", error)
        return jsonify(error="The server cannot save votes just now."), 503

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/api/session")
    def session() -> Response:
        scheme = msgspec.to_builtins(tasks.scheme)
        return jsonify(name=g.voter, scheme=scheme, undo_key=UNDO_KEY, synthetic=tasks.synthetic)

    @app.get("/api/picture/<item>/<view>")
    def picture(item: str, view: str) -> Response:
        if item not in items or view not in VIEWS or not has_pictures(folder, item):
            abort(404, "There is no such picture.")
        content = (folder / picture_name(item, view)).read_bytes()
        outline = outline_in(content, items[item]) if view == "context" else None
        headers = {"Person-Outline": " ".join(map(str, outline))} if outline else {}
        return Response(content, mimetype="image/jpeg", headers=headers)

    @app.post("/api/turn")
    def next_items() -> Response:
        return turn(message(about_item=False).skip)

    @app.post("/api/vote")
    def vote() -> Response:
        body = message(about_item=True)
        if body.answer not in tasks.scheme.group_of:
            abort(400, f"{body.answer!r} is not one of the answers.")
        # The response leaves only once this block has committed.
        with store.transaction():
            return turn(body.skip, store.vote(g.voter, body.item, body.answer))

    @app.post("/api/undo")
    def undo() -> Response:
        body = message(about_item=True)
        with store.transaction():
            outcome = store.undo(g.voter, body.item)
            return turn(body.skip, outcome)

    return app


def listen(app: Flask, host: str, port: int) -> tuple[Any, int]:
    """Bind a waitress server, whose `run()` then serves, and return it with its port. Port 0 takes a free one."""
    # Waitress warns whenever a request waits for a thread, which is routine here.
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    try:
        server = create_server(
            app, host=host, port=port, threads=8, connection_limit=500, max_request_body_size=_MAX_REQUEST_BYTES
        )
    except (OSError, ValueError, OverflowError) as error:
        raise InputError(f"Cannot listen on {host}, port {port}: {error}. Choose another --port or --host.") from error
    # A name such as localhost may stand for several addresses.
    return server, int(server.effective_listen[0][1] if hasattr(server, "effective_listen") else server.effective_port)
