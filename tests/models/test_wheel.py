import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

CLONE = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    for name in ("pi_mmdet", "configs"):
        shutil.copytree(CLONE / name, folder / "source" / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("setup.cfg", "setup.py", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(CLONE / name, folder / "source")
    build = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--no-build-isolation", "--no-index"]
    subprocess.run([*build, "--wheel-dir", folder, folder / "source"], check=True)
    zipfile.ZipFile(next(folder.glob("*-py3-none-any.whl"))).extractall(folder / "site")
    return folder


def files_in(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file()}


def test_the_wheel_holds_every_module_asset_and_config(unpacked):
    source = unpacked / "source"
    configs = {"configs" / path for path in files_in(source / "configs")}
    assert files_in(unpacked / "site" / "pi_mmdet") == files_in(source / "pi_mmdet") | configs


def test_an_installed_package_names_and_inherits_its_own_configs(unpacked, tmp_path):
    (tmp_path / "mine.py").write_text('_base_ = "pi_mmdet::faster_rcnn_r50_fpn_bdd_alpha5.py"')
    code = """
from mmengine.config import Config
import pi_mmdet.plugins
from pi_mmdet.shipped import find_config
print(find_config("detr_r50_coco"))
print(Config.fromfile("mine.py", import_custom_modules=False).model.roi_head.group_weights.DS)
"""
    env = {**os.environ, "PYTHONPATH": str(unpacked / "site")}
    shown = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=env, text=True)
    assert shown.splitlines() == [str(unpacked / "site" / "pi_mmdet" / "configs" / "detr_r50_coco.py"), "5"]
