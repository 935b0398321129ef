"""Taking an erasure away: its model card, a zip of its folder, and a merged model."""

import re
import shutil
import tempfile
from pathlib import Path

import torch
from transformers import AutoModelForImageTextToText, AutoProcessor

from space_demo.erase.adapter import WEIGHTS_FILE
from space_demo.erase.erasure import RECORD_FILE, Erasure, check_free
from space_demo.erase.settings import METHODS
from space_demo.errors import SpaceError
from space_demo.pool.archives import unpack
from space_demo.progress import finish
from space_demo.scoring.report import Report
from space_demo.storage import whole
from space_demo.vlm.checkpoints import fetching

_ADAPTER = """\
from peft import PeftModel
from transformers import AutoModelForImageTextToText, AutoProcessor

processor = AutoProcessor.from_pretrained({model!r})
model = AutoModelForImageTextToText.from_pretrained({model!r})
model = PeftModel.from_pretrained(model, ".")  # this folder"""
_MERGED = """\
from transformers import AutoModelForImageTextToText, AutoProcessor

processor = AutoProcessor.from_pretrained(".")  # this folder
model = AutoModelForImageTextToText.from_pretrained(".")"""


def as_markdown(text: str) -> str:
    """Text that Markdown will show as it is, on one line."""
    return re.sub(r"[\\`*_\[\]<>|#&!~$:]", lambda mark: f"&#{ord(mark[0])};", " ".join(text.split()))


def model_card(erasure: Erasure, report: Report | None = None, merged: bool = False) -> str:
    record, method = erasure.record, erasure.record.settings.method
    model, concepts = as_markdown(record.model), as_markdown(", ".join(record.concepts.erase))
    on_hub = re.fullmatch(r"[\w.-]+/[\w.-]+", record.model) and not Path(record.model).exists()
    front = [f"library_name: {'transformers' if merged else 'peft'}", "tags: [machine-unlearning]"]
    parts = [
        "\n".join(["---", *front, *([f"base_model: {record.model}"] if on_hub else []), "---"]),
        f"# {model} without {concepts}",
        f"Made by space-demo with the method `{method}` ({METHODS[method].summary}), "
        f"from the pool “{as_markdown(record.pool)}”. {as_markdown(record.credits)}",
        "## Scores",
    ]
    if report:
        rows = [["Measure", "Original", "Erased", "Share"], ["---"] * 4, *report.rows()]
        parts.append(as_markdown(f"{report.erasure}. Scored on: {report.photos}."))
        parts.append("\n".join(f"- {as_markdown(c)}: {report.verdict(c)}" for c in report.concepts))
        parts += ["\n".join(f"| {' | '.join(row)} |" for row in rows), *map(as_markdown, report.remarks())]
    else:
        parts.append("Not scored. Run `space-demo evaluate` before relying on it.")
    parts.append("## Loading")
    if erasure.edit:
        parts.append(f"```python\n{_MERGED if merged else _ADAPTER.format(model=record.model)}\n```")
    else:
        parts.append("This baseline changes no weights, so only space-demo can open it.")
    parts += [
        "## Limits",
        "The model has stopped recognising the concept in pictures, at best. It still knows the word, a little "
        "fine-tuning may bring the concept back, and anyone who has the base model can undo the change.",
    ]
    return "\n\n".join(parts) + "\n"


def save_zip(erasure: Erasure, target: Path, report: Report | None = None) -> Path:
    with whole(target) as draft:
        erasure.save(folder := draft.with_name("erasure"), model_card(erasure, report))
        Path(shutil.make_archive(str(draft), "zip", folder)).rename(draft)
    return target


def load_erasure(source: Path | str) -> Erasure:
    """From its folder, or from the zip that the page hands out."""
    if not Path(source).is_file():
        return Erasure.load(source)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, Path(source).name)
        finish(unpack(Path(source), folder, lambda p: Path(p.name) if p.name in (RECORD_FILE, WEIGHTS_FILE) else None))
        return Erasure.load(folder)


def export_merged(erasure: Erasure, folder: Path | str, report: Report | None = None) -> None:
    """A 16-bit model that needs no peft. It never starts from 4-bit weights, whose rounding would eat the update."""
    record, folder = erasure.record, Path(folder)
    if not erasure.edit:
        raise SpaceError("This baseline changes no weights, so there is nothing to merge.")
    check_free(folder)
    with fetching(record.model) as base:
        model = AutoModelForImageTextToText.from_pretrained(base, dtype="auto", use_safetensors=True)
        processor = AutoProcessor.from_pretrained(base)
    for path, lora in erasure.edit.layers.items():
        layer = model.get_submodule(path)
        layer.weight.data.copy_(layer.weight.data.float() + lora.update)
        if lora.bias is not None:
            layer.bias.data.copy_(layer.bias.data.float() + lora.bias)
    with whole(folder) as draft:
        (model.bfloat16() if model.dtype == torch.float32 else model).save_pretrained(draft)
        processor.save_pretrained(draft)
        (draft / "README.md").write_text(model_card(erasure, report, merged=True), encoding="utf-8")
