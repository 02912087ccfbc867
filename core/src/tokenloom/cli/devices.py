from argparse import ArgumentParser, Namespace

import tokenloom_native

from ..loading import list_devices
from ..registry import Registry


def add_arguments(parser: ArgumentParser, registry: Registry) -> None:
    parser.epilog = "Give a GPU's name to --device."


def run(arguments: Namespace, registry: Registry) -> int:
    for device in list_devices():
        print(describe(device))
    return 0


def describe(device: "tokenloom_native.Device") -> str:
    memory = f"{device.free_bytes >> 20} of {device.total_bytes >> 20} MiB free"
    return f"{device.name}: {device.description} ({device.kind}, {memory})"
