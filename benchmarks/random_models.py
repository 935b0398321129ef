"""Models with random weights, built from each family's real classes and processor.

Tiny ones serve the tests and the load script. Those of a real model's size give true time and memory, but no quality.
"""

from pathlib import Path
from typing import Any

import torch
import transformers as tf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

from space_demo.assets import ASSETS
from space_demo.vlm.hardware import best_device

_TURNS = (
    "{% for m in messages %}ROLE{% for part in m['content'] %}"
    "{{ 'IMAGE' if part['type'] == 'image' else part['text'] }}{% endfor %}END{% endfor %}"
    "{% if add_generation_prompt %}OPEN{% endif %}"
)
_TEMPLATES = {  # each family's way to open a turn, place the picture, end a turn and open the reply
    "idefics3": ("{{ m['role'] | capitalize }}: ", "<image>", "</s>\n", "Assistant:"),
    "llava": ("{{ m['role'] | upper }}: ", "<image>\\n", " ", "ASSISTANT:"),
    "internvl": ("<s>{{ m['role'] }}\n", "<IMG_CONTEXT>\\n", "</s>\n", "{{ '<s>assistant\\n' }}"),
}
_INTERNVL = {
    "start_image_token": "<img>",
    "end_image_token": "</img>",
    "context_image_token": "<IMG_CONTEXT>",
    "video_token": "<video>",
}
_CONTROLS = ["<pad>", "<s>", "</s>", "<image>", "<global-img>", "<fake_token_around_image>", *_INTERNVL.values()]


def _sizes(width: int, inner: int, layers: int, heads: int) -> dict[str, Any]:
    return {"hidden_size": width, "intermediate_size": inner, "num_hidden_layers": layers, "num_attention_heads": heads}


def _tokenizer(adds_start: bool = False, **options: Any) -> Any:
    core = Tokenizer(models.BPE())
    core.pre_tokenizer, core.decoder = pre_tokenizers.ByteLevel(add_prefix_space=False), decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=1500,
        special_tokens=_CONTROLS,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    texts = [(ASSETS / name).read_text("utf-8") for name in ("WORDNET_LICENSE.txt", "domains.json")]
    core.train_from_iterator([*texts, "Yes No Yes No A B " * 50], trainer)
    if adds_start:
        core.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])
    return tf.PreTrainedTokenizerFast(
        tokenizer_object=core, pad_token="<pad>", bos_token="<s>", eos_token="</s>", **options
    )


def save_vlm(folder: Path, family: str, full_size: bool = False, language_type: str = "") -> str:
    """At `full_size`, "idefics3" has SmolVLM-500M's shape, and "llava" has LLaVA-1.5-7B's."""
    template = _TURNS
    for slot, text in zip(("ROLE", "IMAGE", "END", "OPEN"), _TEMPLATES[family], strict=True):
        template = template.replace(slot, text)
    tokenizer = _tokenizer(family == "llava", extra_special_tokens=_INTERNVL if family == "internvl" else {})
    language = _sizes(64, 128, 2, 4) | {
        "num_key_value_heads": 2,
        "vocab_size": len(tokenizer),
        "initializer_range": 0.1,
    }
    vision, side, patch = _sizes(32, 64, 2, 2), 32, 4
    shrink = 2  # patches along a visual token's side
    if full_size and family == "idefics3":
        language = _sizes(960, 2560, 32, 15) | {"num_key_value_heads": 5, "vocab_size": 49280}
        vision, side, patch, shrink = _sizes(768, 3072, 12, 12), 512, 16, 4
    elif full_size:
        language = _sizes(4096, 11008, 32, 32) | {"vocab_size": 32064}
        vision, side, patch = _sizes(1024, 4096, 24, 16), 336, 14
    language |= {"bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0, "max_position_embeddings": 4096}
    if language_type:
        language |= {"model_type": language_type, "head_dim": 16}
    vision |= {"image_size": side, "patch_size": patch}
    common = {"tokenizer": tokenizer, "chat_template": template}
    if family == "idefics3":
        sizes = {"size": {"longest_edge": shrink * side}, "max_image_size": {"longest_edge": side}}
        images, tokens = tf.Idefics3ImageProcessor(**sizes), (side // patch // shrink) ** 2
        processor: Any = tf.Idefics3Processor(image_processor=images, image_seq_len=tokens, **common)
        config: Any = tf.Idefics3Config(vision_config=vision, text_config=language, scale_factor=shrink, pad_token_id=0)
    elif family == "llava":
        images = tf.CLIPImageProcessor(size={"shortest_edge": side}, crop_size=side)
        strategy = {"vision_feature_select_strategy": "default", "num_additional_image_tokens": 1}
        processor = tf.LlavaProcessor(image_processor=images, patch_size=patch, **strategy, **common)
        config = tf.LlavaConfig(vision_config=vision, text_config=language)
    else:
        images = tf.GotOcr2ImageProcessor(size={"height": side, "width": side})
        videos = tf.InternVLVideoProcessor()
        processor = tf.InternVLProcessor(image_processor=images, video_processor=videos, image_seq_length=16, **common)
        config = tf.InternVLConfig(vision_config=vision, text_config=language, image_seq_length=16)
    config.image_token_id = tokenizer.convert_tokens_to_ids(processor.image_token)
    torch.manual_seed(0)
    with torch.device(best_device() if full_size else "cpu"):
        model = tf.AutoModelForImageTextToText.from_config(config, dtype=torch.bfloat16)
    for norm in model.modules():
        if isinstance(norm, torch.nn.LayerNorm):  # a trained one has a bias, from which a gate takes its threshold
            torch.nn.init.normal_(norm.bias, std=0.3)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return str(folder)


def save_retriever(folder: Path, full_size: bool = False) -> str:
    """At `full_size` it has the shape of SigLIP's base model."""
    sizes, side, patch, length = (
        (_sizes(768, 3072, 12, 12), 224, 16, 64) if full_size else (_sizes(32, 64, 1, 2), 32, 8, 32)
    )
    tokenizer = _tokenizer(model_max_length=length)
    text = {"vocab_size": len(tokenizer), "max_position_embeddings": length, "bos_token_id": 1, "eos_token_id": 2}
    torch.manual_seed(0)
    model = tf.SiglipModel(
        tf.SiglipConfig(text_config=sizes | text, vision_config=sizes | {"image_size": side, "patch_size": patch})
    )
    model.logit_bias.data.fill_(-8.0)  # sure of nothing, and far from nothing
    model.save_pretrained(folder)
    tf.SiglipProcessor(tf.SiglipImageProcessor(size={"height": side, "width": side}), tokenizer).save_pretrained(folder)
    return str(folder)
