"""The real command, as another process on loopback, and a browser to visit it with."""

import contextlib
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator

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
    server = subprocess.Popen([*COMMAND, "serve", "--port", str(port), *options], env=env, stdout=subprocess.DEVNULL)
    try:
        for _ in range(3000):
            with contextlib.suppress(httpx.TransportError):
                if httpx.get(url).is_success:
                    break
            if server.poll() is not None:
                raise RuntimeError("The server exited.")
            time.sleep(0.1)
        yield url, psutil.Process(server.pid)
    finally:
        server.kill()
        server.wait()


@contextlib.contextmanager
def chromium() -> Iterator[Browser]:
    """The machine's own Chromium or Chrome if it has one, and Playwright's if not."""
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not path:
        subprocess.run([sys.executable, "-m", "playwright", "install", "chromium"], check=True)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=[*QUIET, "--use-fake-device-for-media-stream"])
