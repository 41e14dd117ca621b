"""Names the package to install when OpenCV cannot load.

mmengine and mmcv require `opencv-python`, which links to libGL and GLib. Slim servers have neither.
Applies to every opencv-python wheel for Linux.
"""

from importlib import import_module

from pi_mmdet.core.errors import InputError


def apply() -> None:
    try:
        import_module("cv2")
    except ImportError as error:
        if "cannot open shared object file" not in str(error):
            raise
        raise InputError(
            f"OpenCV cannot load ({error}). Run `apt-get install libgl1 libglib2.0-0`, or without root "
            "`pip install --force-reinstall --no-deps opencv-python-headless`."
        ) from None
