"""SmolVLM as llama.cpp's two GGUF files: the language model, and the mmproj, which holds the picture's whole path."""

import json
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import gguf
from gguf import MODEL_ARCH, GGMLQuantizationType, GGUFWriter, Keys, LlamaFileType, TokenType
from torch import Tensor

from space_demo.errors import SpaceError

KINDS = {
    "f16": (GGMLQuantizationType.F16, LlamaFileType.MOSTLY_F16),
    "q8_0": (GGMLQuantizationType.Q8_0, LlamaFileType.MOSTLY_Q8_0),
}
_LANGUAGE = "model.text_model."


def file_names(kind: str) -> tuple[str, str]:
    return f"model-{kind}.gguf", f"mmproj-{kind}.gguf"


def files_holding(layers: Collection[str], files: tuple[str, ...]) -> list[str]:
    """Which of the two `file_names` hold any of these layers."""
    language, mmproj = files
    return sorted({language if path.startswith(_LANGUAGE) else mmproj for path in layers})


def check_convertible(config: Any, kind: str) -> None:
    if kind not in KINDS:
        raise SpaceError(f"A GGUF file can be {' or '.join(KINDS)}, not “{kind}”.")
    if config.model_type not in ("idefics3", "smolvlm") or config.text_config.rope_parameters["rope_type"] != "default":
        raise SpaceError("Only SmolVLM and SmolVLM2 can be written as GGUF. Export this one without --gguf.")


def write_gguf(model: Any, processor: Any, folder: Path, kind: str, exact: Collection[str] = ()) -> None:
    """The weights named in `exact` stay in float32, so that no rounding can lose an edit or move its thresholds."""
    language, mmproj = (folder / name for name in file_names(kind))
    with _writing(language, MODEL_ARCH.LLAMA, kind) as writer:
        _describe_language(writer, model.config.text_config)
        _describe_vocabulary(writer, processor, model.config.text_config.vocab_size)
        names = gguf.get_tensor_name_map(MODEL_ARCH.LLAMA, model.config.text_config.num_hidden_layers)
        for name, weight in _language_weights(model):
            _add(writer, names, name.replace(_LANGUAGE, "model."), weight, None if name in exact else kind)
    with _writing(mmproj, MODEL_ARCH.MMPROJ, kind) as writer:
        _describe_vision(writer, model.config, processor.image_processor)
        names = gguf.get_tensor_name_map(MODEL_ARCH.MMPROJ, model.config.vision_config.num_hidden_layers)
        for name, weight in model.state_dict().items():
            if name.startswith(("model.vision_model.", "model.connector.")):
                _add(writer, names, name, weight, None if name in exact or ".embeddings." in name else kind)


@contextmanager
def _writing(path: Path, architecture: MODEL_ARCH, kind: str) -> Iterator[GGUFWriter]:
    with closing(GGUFWriter(path, gguf.MODEL_ARCH_NAMES[architecture])) as writer:
        writer.add_file_type(KINDS[kind][1])
        writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
        yield writer
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()


def _add(writer: GGUFWriter, names: gguf.TensorNameMap, name: str, weight: Tensor, kind: str | None) -> None:
    stored = KINDS[kind][0] if kind and weight.ndim == 2 else GGMLQuantizationType.F32
    if weight.shape[-1] % gguf.GGML_QUANT_SIZES[stored][0]:  # its rows are not whole blocks
        stored = GGMLQuantizationType.F16
    if not (known_as := names.get_name(name, try_suffixes=(".weight", ".bias"))):
        raise SpaceError(f"GGUF has no place for this model's {name}.")
    writer.add_tensor(known_as, gguf.quantize(weight.float().numpy(), stored), raw_dtype=stored)


def _language_weights(model: Any) -> Iterator[tuple[str, Tensor]]:
    """Rotary embeddings pair a head's two halves here, and adjacent rows in llama.cpp."""
    half = model.config.text_config.head_dim // 2
    for name, weight in model.get_decoder().state_dict().items():
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            weight = weight.unflatten(0, (-1, 2, half)).transpose(1, 2).flatten(0, 2)
        yield _LANGUAGE + name, weight
    yield "lm_head.weight", model.get_output_embeddings().weight.detach()


def _describe_blocks(writer: GGUFWriter, config: Any, prefix: str) -> None:
    """The sizes that both transformers have, under the same keys."""
    sizes = {
        Keys.LLM.EMBEDDING_LENGTH: config.hidden_size,
        Keys.LLM.FEED_FORWARD_LENGTH: config.intermediate_size,
        Keys.LLM.BLOCK_COUNT: config.num_hidden_layers,
        Keys.Attention.HEAD_COUNT: config.num_attention_heads,
    }
    for key, size in sizes.items():
        writer.add_uint32(key.format(arch=prefix), size)


def _describe_language(writer: GGUFWriter, config: Any) -> None:
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.max_position_embeddings)
    _describe_blocks(writer, config, writer.arch)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_key_length(config.head_dim)
    writer.add_value_length(config.head_dim)
    writer.add_rope_dimension_count(config.head_dim)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)


def _describe_vocabulary(writer: GGUFWriter, processor: Any, size: int) -> None:
    tokenizer = processor.tokenizer
    kinds = {
        i: TokenType.CONTROL if t.special else TokenType.USER_DEFINED for i, t in tokenizer.added_tokens_decoder.items()
    }
    texts = {number: text for text, number in tokenizer.get_vocab().items()}
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([texts.get(i, f"[PAD{i}]") for i in range(size)])
    writer.add_token_types([kinds.get(i, TokenType.NORMAL if i in texts else TokenType.UNUSED) for i in range(size)])
    writer.add_token_merges([" ".join(pair) for pair in merges])
    writer.add_bos_token_id(tokenizer.bos_token_id)
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_add_bos_token(False)  # the chat template has it
    writer.add_chat_template(processor.chat_template)


def _describe_vision(writer: GGUFWriter, config: Any, images: Any) -> None:
    tower = config.vision_config
    writer.add_type(gguf.GGUFType.MMPROJ)
    writer.add_clip_has_vision_encoder(True)
    writer.add_clip_projector_type(gguf.VisionProjectorType.IDEFICS3)
    writer.add_vision_projection_dim(config.text_config.hidden_size)
    writer.add_vision_projector_scale_factor(config.scale_factor)
    writer.add_vision_image_size(tower.image_size)
    writer.add_vision_patch_size(tower.patch_size)
    _describe_blocks(writer, tower, "clip.vision")
    writer.add_vision_attention_layernorm_eps(tower.layer_norm_eps)
    writer.add_vision_use_gelu(True)
    writer.add_vision_image_mean(list(images.image_mean))
    writer.add_vision_image_std(list(images.image_std))
    writer.add_vision_preproc_image_size(tower.image_size)  # not 13 or more tiles: an erasure is scored on one
