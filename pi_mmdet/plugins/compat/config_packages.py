"""Makes `_base_ = 'mmdet::...'` work without `pkg_resources`, and adds `pi_mmdet::...`.

mmengine finds a package through `pkg_resources`, which setuptools 82 dropped, and knows only OpenMMLab's packages.
Applies to mmengine 0.10.
"""

from importlib.util import find_spec
from pathlib import Path

from mmengine.config import config

from pi_mmdet.shipped import PREFIX, find_config


def _folder_of(package: str) -> str | None:
    spec = find_spec(package)
    return str(Path(spec.origin).parent) if spec and spec.origin else None


def apply() -> None:
    stock_path, stock_folder = config.Config._get_cfg_path, config.get_installed_path
    stock_is_installed = config.is_installed

    def base_path(base: str, filename: str) -> tuple[str, str | None]:
        if base.startswith(PREFIX):
            return str(find_config(base)), None
        # mmengine would first parse a hundred metafiles, in case this is the name of a model and not of a file.
        package, _, relative = base.partition("::")
        if package == "mmdet" and (path := Path(_folder_of(package) or "", ".mim", "configs", relative)).is_file():
            return str(path), package
        return stock_path(base, filename)

    config.Config._get_cfg_path = staticmethod(base_path)
    # A few of OpenMMLab's packages import under another name; those are left to mmengine.
    config.is_installed = lambda package: bool(_folder_of(package)) or stock_is_installed(package)
    config.get_installed_path = lambda package: _folder_of(package) or stock_folder(package)
