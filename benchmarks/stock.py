"""The same work done with plain transformers, peft and bitsandbytes, as a user of those libraries would write it."""

from collections.abc import Sequence
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from PIL import Image
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForImageTextToText

from space_demo.erase.samples import Sample
from space_demo.erase.settings import Settings
from space_demo.vlm.likelihood import encode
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

    def training_step(self, like: VLM, samples: Sequence[Sample], settings: Settings) -> None:
        """One step on our samples and layers, with no vision tower. Each sample's questions are one batch.

        The loss is a plain cross-entropy, which costs less than ours.
        """
        lora = LoraConfig(r=settings.rank, target_modules=like.decoder.paths[-settings.layers :])
        self.model = get_peft_model(self.model, lora)
        optimizer = torch.optim.Adam([weight for weight in self.model.parameters() if weight.requires_grad])
        for sample in samples:
            prefix = [] if sample.tokens is None else like.prompts.prefix
            rows = [prefix + encode(like.prompts, ask, bool(prefix))[0] for ask in sample.asks]
            ids = pad_sequence([torch.tensor(row) for row in rows], batch_first=True).to(like.device)
            embeddings = self.model.get_input_embeddings()(ids)
            if sample.tokens is not None:
                embeddings[:, ids[0] == self.model.config.image_token_id] = sample.tokens.to(embeddings)
            tails = ids[:, len(prefix) :]
            logits = self.model(inputs_embeds=embeddings, logits_to_keep=tails.shape[1], use_cache=False).logits
            cross_entropy(logits[:, :-1].flatten(0, 1), tails[:, 1:].flatten()).backward()
        optimizer.step()
