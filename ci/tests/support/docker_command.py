"""A stand-in for the `docker` command, as far as cibuildwheel uses it. See support.containers.

    python docker_command.py ENGINE_FOLDER DOCKER_ARGUMENT...

A container is a copy of the engine's image. Each command enters it by chroot, in a mount namespace
of its own, so no mount outlives the command or shows outside it.
"""

import json
import os
import shlex
import shutil
import sys
from pathlib import Path


def create(engine, arguments):
    options = [argument.partition("=")[::2] for argument in arguments if argument.startswith("--")]
    image, *command = (argument for argument in arguments if not argument.startswith("--"))
    assert "manylinux_2_28" in image, f"there is no stand-in for {image}"
    volumes = [value for option, value in options if option == "--volume"]
    assert volumes in ([], ["/:/host"]), f"cannot mount {volumes}"

    settings = json.loads((engine / "image.json").read_text())
    passed = [value for option, value in options if option == "--env" and value in os.environ]
    settings["environment"] |= {name: os.environ[name] for name in passed}
    mounts = [[folder, folder, "ro"] for folder in settings["system"]]
    mounts += [[folder, folder, "rw"] for folder in ("/dev", "/proc")]
    if volumes:
        mounts += [[folder, f"/host{folder}", mode] for folder, mode in settings["host"].items()]

    container = engine / "containers" / dict(options)["--name"]
    shutil.copytree(engine / "image", container / "root", symlinks=True)
    for _, inside, _ in mounts:
        Path(f"{container}/root{inside}").mkdir(parents=True, exist_ok=True)
    (container / "json").write_text(json.dumps(settings | {"mounts": mounts, "command": command}))


def enter(container, command=None):
    settings, root = json.loads((container / "json").read_text()), container / "root"
    variables = [f"{name}={value}" for name, value in settings["environment"].items()]
    steps = [
        ["mount", "--rbind", "-o", mode, outside, f"{root}{inside}"]
        for outside, inside, mode in settings["mounts"]
    ]
    steps += [["exec", "chroot", str(root), "env", "-i", *variables]]
    steps[-1] += command or settings["command"]
    script = " && ".join(map(shlex.join, steps))
    os.environ["PATH"] = settings["environment"]["PATH"]
    os.execvp("unshare", [*settings["unshare"], "sh", "-c", script])


def main(engine, arguments):
    containers = engine / "containers"
    match arguments:
        case ["--version"]:
            print("A stand-in for Docker")
        case ["version", *_]:
            print(json.dumps({side: {"ApiVersion": "1.45"} for side in ("Client", "Server")}))
        case ["image", "inspect", *_]:
            print("linux/amd64")
        case ["create", *rest]:
            create(engine, rest)
        case ["start", "--attach", "--interactive", name]:
            enter(containers / name)
        case ["exec", "-i", name, *command]:
            enter(containers / name, command)
        case ["cp", source, destination]:
            name, path = source.split(":")
            shutil.copytree(f"{containers / name}/root{path}", destination, dirs_exist_ok=True)
        case ["rm", "--force", "-v", name]:
            shutil.rmtree(containers / name)
        case _:
            sys.exit(f"The stand-in has no: docker {shlex.join(arguments)}")


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
