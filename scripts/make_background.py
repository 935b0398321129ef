"""Make the default model's background, which ships in assets/: python -m scripts.make_background"""

from safetensors.torch import save

from space_demo import Space
from space_demo.erase.background import pack, sample, shipped_file
from space_demo.progress import finish


def main() -> None:
    space = Space(quantize="none", dtype="float32")
    background = finish(sample(space.vlm, space.retriever), print)
    shipped_file(space.vlm).write_bytes(save(pack(background)))


if __name__ == "__main__":
    main()
