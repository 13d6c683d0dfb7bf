"""Servers on 127.0.0.1, for the length of a test."""

import json
import os
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager

import httpx
import pytest
import uvicorn

from firth.serve.access import Access
from firth.serve.app import application
from firth.serve.limits import Limits


@contextmanager
def process(path, *flags, **environment):
    command = [sys.executable, "-m", "firth", "serve", path, "--port", 0, "--json", *flags]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(list(map(str, command)), env=os.environ | environment, **pipes) as server:
        try:
            url = json.loads(server.stdout.readline() or pytest.fail(server.stderr.read()))["url"]
            with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
                yield server, client
        finally:
            server.terminate()


@contextmanager
def threaded(model, token="", hosts=(), origins=(), fixed=None, **limits):
    """In this process, which saves each test the imports."""
    app = application(model, Limits(**limits), Access(token, hosts, origins), fixed)
    server = uvicorn.Server(uvicorn.Config(app, lifespan="off", log_config=None, ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join()
