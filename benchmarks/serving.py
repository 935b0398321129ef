"""The real command, as another process on loopback, and a browser to visit it with."""

import contextlib
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from typing import Any

import httpx
import psutil
from playwright.sync_api import Browser, sync_playwright

from benchmarks.stand_ins import free_port

COMMAND = [sys.executable, "-m", "space_demo"]
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@contextlib.contextmanager
def served(*options: str, env: dict[str, str] | None = None, port: int = 0) -> Iterator[tuple[str, psutil.Process]]:
    """Yield the page's address as soon as it answers, and the server's process."""
    port = port or free_port()
    url = f"http://127.0.0.1:{port}/"
    with answering([*COMMAND, "serve", "--port", str(port), *options], url, env=env) as server:
        yield url, server


@contextlib.contextmanager
def answering(command: list[str], url: str, **options: Any) -> Iterator[psutil.Process]:
    """Start a server, wait until it answers at `url`, and end it afterwards."""
    server = subprocess.Popen(command, stdout=subprocess.DEVNULL, **options)
    try:
        with httpx.Client() as client:  # a new one for each try would take processor time from the server
            for _ in range(3000):
                with contextlib.suppress(httpx.TransportError):
                    if client.get(url).is_success:
                        break
                if server.poll() is not None:
                    raise RuntimeError("The server exited.")
                time.sleep(0.1)
        yield psutil.Process(server.pid)
    finally:
        server.kill()
        server.wait()


@contextlib.contextmanager
def chromium(*options: str) -> Iterator[Browser]:
    """The machine's own Chromium or Chrome if it has one, and Playwright's if not."""
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not path:
        subprocess.run([sys.executable, "-m", "playwright", "install", "chromium"], check=True)
    with sync_playwright() as playwright:
        arguments = [*QUIET, "--use-fake-device-for-media-stream", *options]
        yield playwright.chromium.launch(executable_path=path, args=arguments)
