"""The same work done with plain transformers, peft and bitsandbytes, as a user of those libraries would write it."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from PIL import Image
from torch.nn.functional import softplus
from transformers import AutoModelForImageTextToText

from space_demo.vlm.loading import nf4
from space_demo.vlm.model import VLM


class Stock:
    def __init__(self, like: VLM, tiles: bool = False) -> None:
        """The model of `like`, on the same device, at the same precision and, by default, with the same tiling."""
        self.model = AutoModelForImageTextToText.from_pretrained(
            like.name,
            dtype=like.dtype,
            device_map={"": like.device},
            quantization_config=nf4(like.family, like.dtype) if like.quantized else None,
        )
        self.processor, self.options = like.prompts.processor, {} if tiles else like.family.untiled

    def inputs(self, image: Image.Image | None, turns: Sequence[str], reply: str = "") -> Any:
        messages: list[Any] = [
            {"role": ("user", "assistant")[i % 2], "content": [{"type": "text", "text": turn}]}
            for i, turn in enumerate(turns)
        ]
        if image:
            messages[0]["content"].insert(0, {"type": "image"})
        text = self.processor.apply_chat_template(messages, add_generation_prompt=True) + reply
        inputs = self.processor(text=text, images=[image] if image else None, return_tensors="pt", **self.options)
        return inputs.to(self.model.device, self.model.dtype)

    def answer(self, image: Image.Image | None, turns: Sequence[str], tokens: int = 16, **options: Any) -> str:
        inputs = self.inputs(image, turns)
        ids = self.model.generate(**inputs, max_new_tokens=tokens, do_sample=False, **options)
        return self.processor.decode(ids[0, inputs.input_ids.shape[1] :], skip_special_tokens=True).strip()

    def log_prob(self, image: Image.Image, question: str, name: str) -> torch.Tensor:
        inputs = self.inputs(image, [question], f" {name.capitalize()}")
        count = len(self.processor.tokenizer(f" {name.capitalize()}", add_special_tokens=False).input_ids)
        logits = self.model(**inputs, use_cache=False).logits[0, -count - 1 : -1]
        return logits.float().log_softmax(-1)[range(count), inputs.input_ids[0, -count:]].sum()

    def unlearn(self, method: str, forget: list, retain: list, question: str, rate: float) -> Iterator[None]:
        """NPO or GradDiff with a LoRA on every language layer. Each step, on one photo of each kind, is a yield."""
        torch.manual_seed(0)
        layers = r".*(text_model|language_model).*\.(q|k|v|o|gate|up|down)_proj"
        self.model = get_peft_model(self.model, LoraConfig(r=8, lora_alpha=16, target_modules=layers)).train()
        optimizer = torch.optim.AdamW([p for p in self.model.parameters() if p.requires_grad], rate)
        for step in range(10_000):
            (image, name), (other, other_name) = forget[step % len(forget)], retain[step % len(retain)]
            loss = self.log_prob(image, question, name)
            if method == "npo":
                with torch.no_grad(), self.model.disable_adapter():
                    original = self.log_prob(image, question, name)
                loss = 20 * softplus(0.1 * (loss - original))
            (loss - self.log_prob(other, question, other_name)).backward()
            optimizer.step()
            optimizer.zero_grad()
            yield
