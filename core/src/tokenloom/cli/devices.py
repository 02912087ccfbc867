from argparse import ArgumentParser, Namespace

from ..loading import list_devices
from ..registry import Registry


def add_arguments(parser: ArgumentParser, registry: Registry) -> None:
    parser.epilog = "Give a GPU's name to --device."


def run(arguments: Namespace, registry: Registry) -> int:
    for device in list_devices():
        memory = f"{device.free_bytes >> 20} of {device.total_bytes >> 20} MiB free"
        print(f"{device.name}: {device.description} ({device.kind}, {memory})")
    return 0
