"""An object detector of the transformers library, from the Hub or a folder. A model's own code never runs."""

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from PIL import Image

from pi_mmdet.core.errors import InputError
from pi_mmdet.formats.image_names import examples
from pi_mmdet.predict.detector import Detector, Found, fingerprint_of
from pi_mmdet.predict.models.networks import batch_size_on, choose_device, weights_hash

_ADDRESS = re.compile(r"hf://([\w.-]+/[\w.-]+)(?:@(.+?))?/?")


def load(address: str, checkpoint: str | None, device_name: str | None) -> Detector:
    if checkpoint is not None:
        raise InputError(f"{address} has its own weights. Leave out --checkpoint, or name the folder of your own.")
    source, revision = _source(address)
    device = choose_device(device_name)
    try:
        import transformers
    except ImportError:
        raise InputError(f"{address} needs transformers. Run: pip install 'pi_mmdet[transformers]'") from None

    options: dict[str, Any] = {"revision": revision, "trust_remote_code": False}
    with _loading(address, transformers.utils.logging):
        # A config may name an attention kernel on the Hub, which is code, so the built-in one is asked for.
        network, report = transformers.AutoModelForObjectDetection.from_pretrained(
            source, attn_implementation="eager", dtype=torch.float32, output_loading_info=True, **options
        )
        processor = transformers.AutoImageProcessor.from_pretrained(source, **options)
    if missing := sorted(name for name in report["missing_keys"] if not name.endswith("num_batches_tracked")):
        raise InputError(
            f"{address} has no weights for {examples(missing)}, which would be random. Give a trained object detector."
        )
    settings = network.config.to_json_string(), processor.to_json_string(), transformers.__version__
    fingerprint = fingerprint_of(weights_hash(network), *settings)
    network.to(device).eval()

    @torch.inference_mode()
    def detect(images: Sequence[Image.Image]) -> list[Found]:
        outputs = network(**processor(images=list(images), return_tensors="pt").to(device))
        # The default threshold of 0.5 would cut the precision-recall curve short.
        found = processor.post_process_object_detection(
            outputs, threshold=0.0, target_sizes=[(image.height, image.width) for image in images]
        )
        return [Found.of(each["boxes"], each["scores"], each["labels"]) for each in found]

    classes = {int(number): name for number, name in network.config.id2label.items()}
    name = Path(source).absolute().name
    return Detector(name, detect, fingerprint, {0: ""} if classes == {0: "LABEL_0"} else classes, batch_size_on(device))


def _source(address: str) -> tuple[str, str | None]:
    if not address.startswith("hf://"):
        return str(Path(address).expanduser()), None
    if not (parts := _ADDRESS.fullmatch(address)):
        raise InputError(f"Cannot read the address {address}. Write hf://owner/model, or hf://owner/model@revision.")
    return parts[1], parts[2]


@contextmanager
def _loading(address: str, logging: Any) -> Iterator[None]:
    """Silence the library's table of unused weights, and word its errors."""
    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    if not sys.stderr.isatty():
        logging.disable_progress_bar()
    try:
        yield
    except Exception as error:  # The library passes on the errors of its HTTP client and of each weight format.
        reason = str(error).strip().partition("\n")[0].rstrip(". ")
        if "trust_remote_code" in str(error):
            raise InputError(
                f"{address} needs its own code, which pi_mmdet never runs. If you trust that code, load the model in a "
                "function of your own: see docs/predict.md."
            ) from None
        raise InputError(
            f"Cannot load {address} as an object detector: {reason:.300}. Check the name and the network, and that "
            "transformers' AutoModelForObjectDetection reads it."
        ) from error
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()
