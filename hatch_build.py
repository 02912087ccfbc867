"""Makes `pip install` of a checkout or a git URL take our other distributions from the same source.

Their names are on no index, and pip does not read `tool.uv.sources`. A wheel that is built from the sdist,
as `make dist` does, finds no folders here and keeps the plain names.
"""

import tomllib
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class SiblingFolders(BuildHookInterface):
    def initialize(self, version, build_data):
        members = self.metadata.config["tool"]["uv"]["workspace"]["members"]
        projects = [path for member in members for path in Path(self.root).glob(f"{member}/pyproject.toml")]
        folders = {tomllib.loads(path.read_text())["project"]["name"]: path.parent for path in projects}
        for needs in [self.metadata.core.dependencies, *self.metadata.core.optional_dependencies.values()]:
            for index, need in enumerate(needs):
                if folder := folders.get(need.partition("[")[0]):
                    needs[index] = f"{need} @ {folder.as_uri()}"
