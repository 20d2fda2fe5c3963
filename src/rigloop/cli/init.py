"""`rigloop init`"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from rigloop.configs.shipped import shipped
from rigloop.core.errors import BadInput

STARTER = Path(__file__).with_name("starter")
RIGS = {"rig.toml": "holebox", "imaging-rig.toml": "imaging"}
FILES = {
    "task.py": "the task: its states and rules",
    "test_task.py": "its tests",
    "experiment.toml": "what to run, and with which settings",
    "rig.toml": "what is wired where, in a box",
    "imaging-experiment.toml": "gratings",
    "imaging-rig.toml": "a two-photon rig",
}
REHEARSALS = (
    "rigloop run experiment.toml --rig rig.toml --subject demo --sim --fast",
    "rigloop run imaging-experiment.toml --rig imaging-rig.toml --subject demo --sim --fast",
)


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="made if it is not there")


def run(args: Namespace) -> int:
    folder: Path = args.folder
    if any(each.is_file() for each in (folder, *folder.parents)):
        raise BadInput(f"{folder} cannot be a folder, as a file is in the way. Choose another.")
    if taken := [name for name in FILES if (folder / name).exists()]:
        raise BadInput(
            f"{folder} already has {', '.join(taken)}, so nothing was written. "
            "Choose another folder."
        )
    folder.mkdir(parents=True, exist_ok=True)
    print(f"Written in {folder}:")
    for name, purpose in FILES.items():
        source = shipped("rig")[RIGS[name]] if name in RIGS else STARTER / f"{name}.txt"
        with (folder / name).open("xb") as file:
            file.write(source.read_bytes())
        print(f"  {name:<26}{purpose}")
    print("\nTry them there, with no hardware:", *REHEARSALS, sep="\n  ")
    print("\nTest the task (this needs pytest):\n  python -m pytest")
    print("\nThen put your board's port and pins in rig.toml, and try it:")
    print("  rigloop check experiment.toml --rig rig.toml")
    return 0
