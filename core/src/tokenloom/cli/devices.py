from argparse import ArgumentParser, Namespace

from ..llama.installation import describe_device, list_devices
from ..request.registry import Registry


def add_arguments(parser: ArgumentParser, registry: Registry) -> None:
    parser.epilog = "Give a GPU's name to --device."


def run(arguments: Namespace, registry: Registry) -> int:
    for device in list_devices():
        print(describe_device(device))
    return 0
