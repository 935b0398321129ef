import contextlib
import http.server
import io
import json
import shutil
import threading
import time
import zipfile

import numpy as np
import transformers as tf

from benchmarks.stand_ins import blotches, free_port, make_pool
from space_demo.erase.task import Task
from space_demo.progress import finish

__all__ = ["blotches", "make_pool"]


def as_smolvlm2(source, folder):
    """A tiny SmolVLM's weights, under SmolVLM2's own model class and processor."""
    config = json.loads((shutil.copytree(source, folder) / "config.json").read_bytes())
    config["model_type"], config["vision_config"]["model_type"] = "smolvlm", "smolvlm_vision"
    config["architectures"] = ["SmolVLMForConditionalGeneration"]
    (folder / "config.json").write_text(json.dumps(config), "utf-8")
    first = tf.AutoProcessor.from_pretrained(source)
    sizes = {name: dict(getattr(first.image_processor, name)) for name in ("size", "max_image_size")}
    images, videos = tf.SmolVLMImageProcessor(**sizes), tf.SmolVLMVideoProcessor()
    processor = tf.SmolVLMProcessor(images, first.tokenizer, videos, first.image_seq_len, first.chat_template)
    processor.save_pretrained(folder)
    return str(folder)


def task_for(space, concepts, pool, keep=(), settings=None):
    selection = space.anchors(concepts, pool, keep, settings=settings)
    return finish(Task.of(space.vlm, space.retriever, selection, selection.settings))


def png(seed=0):
    blotches(seed).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def distance(one, other):
    return np.abs(np.asarray(one, float) - np.asarray(other, float)).mean()


def make_zip(target, members):
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return target


def zip_folder(folder, target, prefix=""):
    return make_zip(target, {f"{prefix}{p.relative_to(folder)}": p.read_bytes() for p in folder.rglob("*.*")})


@contextlib.contextmanager
def loopback(respond):
    """A server whose every request is answered by `respond(handler)`."""
    methods = dict.fromkeys(("do_GET", "do_POST", "do_HEAD"), respond) | {"log_message": lambda *_: None}
    server = http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), type("H", (http.server.BaseHTTPRequestHandler,), methods)
    )
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()  # shutdown waits for a poll
    try:
        yield f"http://127.0.0.1:{server.server_port}"
    finally:
        server.shutdown()
        server.server_close()


def send(handler, body, status=200, length=None):
    handler.send_response(status)
    handler.send_header("Content-Length", str(length or len(body)))
    handler.end_headers()
    handler.wfile.write(body)


def act(session, action, **arguments):
    """Then draw the page whenever it changes, as a browser has it done, until nothing is left running."""
    from space_demo.ui.actions import perform
    from space_demo.ui.views import regions

    perform(session, action, arguments)
    drawn = None
    while session.jobs.running() or drawn != session.version:
        session.last_seen = time.monotonic()
        if drawn != session.version:
            drawn = session.version
            regions(session)
        time.sleep(0.02 if session.jobs.running() else 0)


@contextlib.contextmanager
def serving(hosting):
    from space_demo.hosting.service import Service
    from space_demo.ui.app import launch

    service = Service(hosting)
    blocks = launch(service, server_port=free_port(), prevent_thread_lock=True, quiet=True)
    try:
        yield service, blocks.local_url
    finally:
        blocks.close(verbose=False)
