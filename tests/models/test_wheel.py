import json
import os
import re
import shutil
import subprocess
import sys
import venv
import zipfile
from configparser import ConfigParser
from importlib import metadata
from pathlib import Path

import pandas as pd
import pytest
import yaml
from packaging.requirements import Requirement

from tests.report.audits import detect, scenes, write_images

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


def requirements(text):
    return [Requirement(line) for line in map(str.strip, text.splitlines()) if line and not line.startswith("#")]


AUDIT_REQUIREMENTS = requirements((CLONE / "requirements-audit.txt").read_text())


def test_the_audit_requirements_are_some_of_the_packages_own():
    setup = ConfigParser()
    setup.read(CLONE / "setup.cfg")
    assert set(AUDIT_REQUIREMENTS) < set(requirements(setup["options"]["install_requires"]))


@pytest.fixture(scope="module")
def audit_only(unpacked):
    """Runs a shell command in a new environment: the wheel without its dependencies, and the audit's requirements.

    Those, and what they require in turn, are links into this environment, so that nothing is downloaded.
    """
    home = unpacked / "audit_only"
    venv.create(home, symlinks=True)
    site, wanted, linked = next(home.glob("lib/*/site-packages")), list(AUDIT_REQUIREMENTS), set()
    while wanted:
        requirement = wanted.pop()
        if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
            package = metadata.distribution(requirement.name)
            wanted += map(Requirement, package.requires or ())
            linked |= {package.locate_file(file.parts[0]) for file in package.files}
    for path in linked:
        if path.name not in ("..", "__pycache__"):
            (site / path.name).symlink_to(path)
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    install = [sys.executable, "-m", "pip", "--python", home / "bin/python", "install", "--no-deps", "--no-index"]
    subprocess.run([*install, next(unpacked.glob("*.whl"))], env=env, check=True)
    env |= {"PATH": f"{home / 'bin'}{os.pathsep}{env['PATH']}", "GITHUB_STEP_SUMMARY": "step_summary.md"}
    return lambda command, folder: subprocess.run(
        command, shell=True, cwd=folder, env=env, capture_output=True, text=True
    )


def test_the_manuals_ci_job_runs_without_torch(audit_only, tmp_path):
    labels = scenes({"LS": 90, "DS": 60})
    people = [(f"{one['image_id']}.jpg", one["id"], one["attributes"]["skin_tone"]) for one in labels["annotations"]]
    (tmp_path / "candidate.json").write_text(json.dumps(detect(labels, worse="DS")))
    for person in labels["annotations"]:
        del person["attributes"]["skin_tone"]
    (tmp_path / "labels.json").write_text(json.dumps(labels))
    pd.DataFrame(people, columns=["image", "label_id", "skin_tone"]).to_csv(tmp_path / "skin_tone.csv", index=False)
    (tmp_path / "about.yaml").write_text("model: street-net")
    write_images(labels, tmp_path / "images")
    job = re.search(r"```yaml\n(.*?)```", (CLONE / "docs/gates.md").read_text(), re.DOTALL)[1]
    steps = {step.get("name"): step.get("run") for step in yaml.safe_load(job)}

    assert "No module named 'torch'" in audit_only("python -c 'import torch'", tmp_path).stderr
    gated = audit_only(steps["Audit the candidate"], tmp_path)
    assert gated.returncode == 1 and "Gate failed: --max-gap 5" in gated.stdout, gated.stderr
    assert audit_only(steps["Show the summary"], tmp_path).returncode == 0
    summary = (tmp_path / "step_summary.md").read_text()
    assert "Gate failed: --max-gap 5" in summary and "street-net" in summary
    others = audit_only(
        "pi-mmdet audit labels.json candidate.json --groups skin_tone.csv --images images --gallery 2 --out full"
        " && pi-mmdet report full --export tex,svg && pi-mmdet failures full --out missed.json && pi-mmdet plan full",
        tmp_path,
    )
    assert others.returncode == 0, others.stderr


@pytest.mark.parametrize("command", ["train detr_r50_coco", "demo --train-images 1 --val-images 1"])
def test_an_audit_only_install_names_what_training_lacks(audit_only, tmp_path, command):
    refused = audit_only(f"pi-mmdet {command}", tmp_path)
    assert refused.returncode == 2 and re.fullmatch(r".* is not installed\. Install .*\n", refused.stderr), (
        refused.stderr
    )
