"""Serving the page until the command is stopped."""

import getpass
import ipaddress
import logging
import secrets
import socket
import sys
import threading
import webbrowser
from contextlib import suppress
from urllib.parse import urlencode

from waitress import create_server

from hbprior.labelling.page.app import MOST_BYTES, create_app
from hbprior.labelling.page.room import Room
from hbprior.labelling.session import Session
from hbprior.messages import InputError, say

_THREADS = 16  # each person may have one request waiting for the model, beside their answer


def serve(session: Session, host: str, port: int, who: str) -> None:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(
            f"Could not listen on {host}, port {port}: {error.strerror}. Choose another --port or "
            "--host, or leave them out."
        ) from error
    address, port, *_ = listener.getsockname()
    is_private, secret = ipaddress.ip_address(address).is_loopback, secrets.token_urlsafe(18)
    room = Room(session, who or _login_name())
    room.warm_up()
    app = create_app(room, secret, host if is_private else None)
    logging.getLogger("waitress").setLevel(logging.ERROR)
    server = create_server(
        app, sockets=[listener], threads=_THREADS, max_request_body_size=MOST_BYTES
    )
    name = socket.gethostname() if ipaddress.ip_address(address).is_unspecified else host
    url = f"http://{f'[{name}]' if ':' in name else name}:{port}/{secret}/"
    with suppress(KeyboardInterrupt):
        say(f"Label at {url}")
        if not is_private:
            say("Anyone with that address can read and label the rows. It is not encrypted.")
        say("Every answer is saved at once. Press Ctrl+C here to stop.")
        if sys.stderr.isatty():
            named = f"{url}?{urlencode({'who': room.host})}"
            threading.Thread(target=webbrowser.open, args=[named], daemon=True).start()
        server.run()
    server.close()
    room.close()


def _login_name() -> str:
    with suppress(OSError, KeyError):
        return getpass.getuser()
    return ""
