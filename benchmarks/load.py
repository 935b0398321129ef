"""A class at once, on loopback, with a tiny model: python -m benchmarks.load [--visitors 100] [--erasures 200]

Every answer is checked against the one that the visitor's own downloaded adapter gives here.
"""

import argparse
import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from gradio_client import Client, handle_file

from benchmarks.random_models import save_retriever, save_vlm
from benchmarks.serving import served
from benchmarks.stand_ins import make_pool
from space_demo import Space, load_erasure

QUESTION, GROWTH = "What is this?", 0.05


def run(root: Path, visitors: int, erasures: int) -> bool:
    model, pool = save_vlm(root / "model", "idefics3"), make_pool(root / "pool")
    photo, memory = pool / "pear" / "0.png", []
    env = os.environ | {"SPACE_CACHE": str(root / "cache"), "SPACE_RETRIEVER": save_retriever(root / "retriever")}
    with served("--model", model, "--pools", str(pool), env=env) as (url, server):

        def visit(first: int) -> list[tuple[str, str, str]]:
            client, visits = Client(url, verbose=False, analytics_enabled=False, download_files=root / "zips"), []
            for number in range(first, erasures, visitors):
                made = client.predict(concept := f"thing {number}", api_name="/erase")
                said = client.predict(made["erasure"], handle_file(photo), QUESTION, api_name="/chat")
                visits.append((concept, made["zip"], said["erased"]))
                memory.append(server.memory_info().rss / 2**20)
            return visits

        started = time.perf_counter()
        with ThreadPoolExecutor(visitors) as threads:
            visits = [one for some in threads.map(visit, range(visitors)) for one in some]
        seconds = time.perf_counter() - started

    space, wrong = Space(model), 0
    for concept, archive, said in visits:
        erasure = load_erasure(archive)
        *_, (_, expected) = space.chat(erasure, photo, QUESTION)
        wrong += said != expected or erasure.record.concepts.erase != (concept,)
    distinct, quarter = len({said for _, _, said in visits}), len(memory) // 4
    early, late = max(memory[: 2 * quarter]), max(memory[-quarter:])
    print(f"{len(visits)} erasures and chats by {visitors} visitors in {seconds:.0f} s, with no error.")
    print(f"Answers from a wrong adapter: {wrong}. Distinct answers, without which that could not show: {distinct}.")
    print(f"The server's memory: at most {early:.0f} MiB in the first half, and {late:.0f} MiB in the last quarter.")
    return not wrong and distinct > len(visits) / 2 and late < (1 + GROWTH) * early


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--visitors", type=int, default=100)
    parser.add_argument("--erasures", type=int, default=200)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(not run(Path(scratch), args.visitors, args.erasures))
