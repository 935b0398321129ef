"""Write the default retriever's embeddings of the known names and of the starter pool to assets/.

    python -m scripts.make_embeddings

Run it after a change to the lexicon, the domains or the starter pool. The first run takes about 15 minutes on one CPU
core. Finished work is kept in the cache, so a run can be interrupted, and the next one computes only what is new.
"""

from collections.abc import Callable, Sequence
from itertools import chain

import torch
from torch import Tensor
from tqdm import trange

from space_demo.config import RETRIEVER
from space_demo.erase.rivals import ANYTHING
from space_demo.erase.tpas import DRAWING, GENERIC
from space_demo.naming.concepts import DOMAINS
from space_demo.naming.lexicon import vocabulary
from space_demo.naming.understanding import GIBBERISH
from space_demo.pool import shipped
from space_demo.pool.retriever import Retriever
from space_demo.pool.starter import starter_key, starter_pool
from space_demo.storage import cache_root, whole

BATCH = 32
# What an erasure asks the retriever about, whatever its concepts.
PHRASES = (*GENERIC, DRAWING, *GIBBERISH, *ANYTHING)


def shipped_names() -> list[str]:
    labels = [str(picture.label) for picture in starter_pool().pictures]
    listed = chain.from_iterable((*domain.targets, *domain.keep) for domain in DOMAINS.values())
    return sorted({name.lower() for name in (*vocabulary(), *labels, *listed, *PHRASES)})


def embed(keys: Sequence[str], compute: Callable[[Sequence[str]], Tensor], title: str) -> dict[str, Tensor]:
    finished = cache_root() / "asset-drafts" / f"{title}.pt"
    rows = torch.load(finished) if finished.exists() else {}
    missing = [key for key in keys if key not in rows]
    for start in trange(0, len(missing), BATCH, desc=title):
        batch = missing[start : start + BATCH]
        rows.update(zip(batch, compute(batch), strict=True))
        with whole(finished) as draft:
            torch.save(rows, draft)
    return {key: rows[key] for key in keys}


def main() -> None:
    retriever = Retriever(RETRIEVER, torch.device("cpu"))
    retriever.model.float()
    revision = retriever.revision
    pictures = {starter_key(picture): picture for picture in starter_pool().pictures}

    def read_pictures(keys: Sequence[str]) -> Tensor:
        return retriever.embed_images([pictures[key].load() for key in keys])

    embeddings = embed(shipped_names(), retriever.read_names, f"names-{revision}")
    shipped.write_embeddings(shipped.NAMES, revision, embeddings)
    embeddings = embed(list(pictures), read_pictures, f"pictures-{revision}")
    shipped.write_embeddings(shipped.STARTER_PICTURES, revision, embeddings)


if __name__ == "__main__":
    main()
