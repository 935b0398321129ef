"""Live mode's part of the speed benchmark: frames that are never alike, llama.cpp beside us, and a long stream."""

import base64
import io
import itertools
import math
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
import psutil
import torch
from PIL import Image

from benchmarks.serving import answering
from benchmarks.stand_ins import free_port
from space_demo.hosting.live import CAPTION_TOKENS, QUESTION
from space_demo.pool.starter import example_photos


def pan(photo: Image.Image, moment: float, size: tuple[int, int] = (640, 480)) -> Image.Image:
    """The photo, as a camera that drifts over it sees it at some moment."""
    scale = 0.85 * min(photo.width / size[0], photo.height / size[1])
    width, height = scale * size[0], scale * size[1]
    left = (photo.width - width) * (1 + math.sin(moment)) / 2
    top = (photo.height - height) * (1 + math.cos(2 * moment)) / 2
    return photo.resize(size, box=(left, top, left + width, top + height))


def frames_of_the_cat() -> Iterator[bytes]:
    """JPEGs, as a browser sends them."""
    photo = example_photos()[0].load()
    for moment in itertools.count():
        pan(photo, moment).save(jpeg := io.BytesIO(), "JPEG", quality=90)
        yield jpeg.getvalue()


@contextmanager
def llama_cpp(program: Path, folders: list[Path]) -> Iterator[Callable[[bytes], None]]:
    """A server for each folder's model. Yield a function that has each of them in turn caption a frame."""

    def caption(jpeg: bytes) -> None:
        picture = {"type": "image_url", "image_url": {"url": f"data:image/jpeg;base64,{_encoded(jpeg)}"}}
        messages = [{"role": "user", "content": [picture, {"type": "text", "text": QUESTION}]}]
        request = {"messages": messages, "max_tokens": CAPTION_TOKENS, "temperature": 0, "ignore_eos": True}
        for url in urls:
            reply = httpx.post(f"{url}/v1/chat/completions", json=request, timeout=300).raise_for_status().json()
            if reply["usage"]["completion_tokens"] != CAPTION_TOKENS or reply["usage"]["prompt_tokens"] > 128:
                raise RuntimeError(f"llama.cpp did other work than ours, perhaps on tiles: {reply['usage']}")

    urls = []
    with ExitStack() as servers:
        for folder in folders:
            [model], [mmproj], port = folder.glob("model-*.gguf"), folder.glob("mmproj-*.gguf"), free_port()
            options = ["--port", port, "--threads", torch.get_num_threads(), "--ctx-size", 512, "--parallel", 1]
            command = [program, "--model", model, "--mmproj", mmproj, *options]
            urls.append(f"http://127.0.0.1:{port}")
            servers.enter_context(answering(list(map(str, command)), f"{urls[-1]}/health", stderr=subprocess.DEVNULL))
        yield caption


def memory_while_streaming(url: str, server: psutil.Process, seconds: float) -> list[float]:
    """The server's resident GiB after each frame, with "cat" erased."""
    with httpx.Client(base_url=f"{url}page", timeout=300) as page:
        token = page.post("act", json={"token": "", "action": "erase", "arguments": {"value": "cat"}}).json()["token"]
        look = {"token": token, "version": 0, "shown": {}}
        while (view := page.post("look", json=look).json())["busy"]:
            look["version"] = view["version"]
        sizes, frames, end = [], frames_of_the_cat(), time.monotonic() + seconds
        while time.monotonic() < end:
            news = page.post("live/frame", json={"token": token, "jpeg": _encoded(next(frames)), "question": ""})
            if '"without": "cat"' not in news.text:
                raise RuntimeError(f"A frame got no captions of the erased model: {news.text}")
            sizes.append(server.memory_info().rss / 2**30)
        return sizes


def _encoded(jpeg: bytes) -> str:
    return base64.b64encode(jpeg).decode()
