"""space-demo export."""

from argparse import Namespace
from pathlib import Path

from space_demo.cli.common import Commands, add_command, erasure_argument, model_options, open_erasure, progress_bar
from space_demo.storage import check_free


def register(commands: Commands) -> None:
    command = add_command(commands, export, model_options, erasure_argument)
    command.add_argument("--out", metavar="DIR", type=Path, required=True)
    command.add_argument("--photos", help="score on these photos first, for the model card")
    command.add_argument("--gguf", nargs="?", const="f16", choices=["f16", "q8_0"], help="for llama.cpp (default: f16)")


def export(args: Namespace) -> None:
    """Merge an erasure into a 16-bit model, or into GGUF files for llama.cpp."""
    from space_demo.saved.export import export_gguf, export_merged
    from space_demo.saved.llama_cpp import file_names, files_holding

    check_free(args.out)
    space, erasure = open_erasure(args)
    with progress_bar() as watch:
        report = space.evaluate(erasure, args.photos, watch=watch) if args.photos else None
    if args.gguf:
        export_gguf(erasure, args.out, args.gguf, report, args.model)
        holders = " and ".join(files_holding(erasure.edit.layers if erasure.edit else (), file_names(args.gguf)))
        print(f"Wrote {args.out}. The erasure is in {holders}: it is lost if another file is used instead.")
    else:
        export_merged(erasure, args.out, report, args.model)
        print(f"Wrote {args.out}.")
