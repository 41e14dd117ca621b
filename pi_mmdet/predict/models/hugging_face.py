"""An object detector of the transformers library, from the Hub or a folder. A model's own code never runs."""

import inspect
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from PIL import Image

from pi_mmdet.core.errors import InputError
from pi_mmdet.core.options import ModelOptions
from pi_mmdet.core.tables import Note
from pi_mmdet.formats.image_names import examples
from pi_mmdet.predict.detector import Detector, Found, fingerprint_of, person_labels, stated_classes
from pi_mmdet.predict.models.networks import choose_device, made_ready, network_hash, sizes_scaled, use_channels_last

_ADDRESS = re.compile(r"hf://([\w.-]+/[\w.-]+)(?:@(.+?))?/?")


def load(address: str, options: ModelOptions, classes: Sequence[str]) -> Detector:
    if options.checkpoint is not None:
        raise InputError(f"{address} has its own weights. Leave out --checkpoint, or name the folder of your own.")
    source, revision = _source(address)
    device = choose_device(options.device)
    network, processor = _pretrained(address, source, revision)
    images_processor = getattr(processor, "image_processor", processor)
    is_prompted = images_processor is not processor
    names = {} if is_prompted else {int(number): name for number, name in network.config.id2label.items()}

    @torch.inference_mode()
    def detect(images: Sequence[Image.Image]) -> list[Found]:
        prompts = {"text": [people] * len(images)} if is_prompted else {}
        outputs = network(**processor(images=list(images), return_tensors="pt", **prompts).to(device))
        # The default thresholds, which are meant for drawing, would cut the precision-recall curve short.
        settings = {"threshold": 0.0, "target_sizes": [_canvas(images_processor, images[0])] * len(images)}
        if is_prompted:
            found = processor.post_process_grounded_object_detection(outputs, **settings)
            return [Found.of(each["boxes"], each["scores"]) for each in found]
        if outputs.logits.shape[-1] == len(names):
            # With a score for each class, only the best (box, class) pairs are kept. Cars would displace people.
            outputs.logits[..., [number for number in names if str(number) not in people]] = -torch.inf
            if "top_k" in inspect.signature(processor.post_process_object_detection).parameters:
                settings["top_k"] = outputs.logits.shape[1] * len(people)
        found = processor.post_process_object_detection(outputs, **settings)
        return [Found.of(each["boxes"], each["scores"], each["labels"]) for each in found]

    shown = {0: ""} if names == {0: "LABEL_0"} else names
    detector = Detector(Path(source).absolute().name, detect, None, shown, is_identified=True)
    people = sorted(
        stated_classes(options.person_ids or "person")
        if is_prompted
        else person_labels(detector, (), classes, options.person_ids)
    )
    settings = network.config.to_json_string(), images_processor.to_json_string(), version("transformers")
    tokens = processor.tokenizer(people)["input_ids"] if is_prompted else None
    fingerprint = fingerprint_of(network_hash(network, device), people, tokens, *settings)
    use_channels_last(network, device)
    notes = (Note(f"{detector.name} was asked for: {', '.join(people)}."),) if is_prompted else ()
    if getattr(images_processor, "do_resize", False):
        sizes = [(images_processor, "size"), (images_processor, "pad_size")]
        detector = replace(detector, at_resolution=partial(sizes_scaled, sizes))
    if _pads(images_processor):
        detector = replace(detector, canvas=partial(_canvas, images_processor))
    return made_ready(replace(detector, fingerprint=fingerprint, notes=notes), network, device, options.amp)


def _pretrained(address: str, source: str, revision: str | None) -> tuple[Any, Any]:
    """The network and its processor, which takes text too where the model finds what a prompt names."""
    try:
        import transformers
    except ImportError:
        raise InputError(f"{address} needs transformers. Run: pip install 'pi_mmdet[transformers]'") from None

    # For a model with only `.bin` weights, the library would ask a service on the Hub to convert them.
    os.environ["DISABLE_SAFETENSORS_CONVERSION"] = "1"
    options: dict[str, Any] = {"revision": revision, "trust_remote_code": False}
    with _loading(address, transformers.utils.logging):
        config = transformers.AutoConfig.from_pretrained(source, **options)
        kinds: Any = transformers.AutoModelForObjectDetection, transformers.AutoImageProcessor
        if type(config) in transformers.MODEL_FOR_ZERO_SHOT_OBJECT_DETECTION_MAPPING:
            kinds = transformers.AutoModelForZeroShotObjectDetection, transformers.AutoProcessor
        # A config may name an attention kernel on the Hub, which is code, so the library's default is asked for.
        config._attn_implementation = None
        network, report = kinds[0].from_pretrained(
            source, config=config, dtype=torch.float32, output_loading_info=True, **options
        )
        processor = kinds[1].from_pretrained(source, **options)
    if missing := sorted(name for name in report["missing_keys"] if not name.endswith("num_batches_tracked")):
        raise InputError(
            f"{address} has no weights for {examples(missing)}, which would be random. Give a trained object detector."
        )
    return network, processor


def _pads(processor: Any) -> bool:
    return bool(getattr(processor, "do_pad", False) and getattr(processor, "pad_size", None))


def _canvas(processor: Any, image: Image.Image) -> tuple[float, float]:
    """The height and width that boxes are fractions of. A processor that pads makes its training boxes so too."""
    if not _pads(processor):
        return image.height, image.width
    height, width = processor(images=image, do_pad=False, return_tensors="pt")["pixel_values"].shape[-2:]
    return image.height * processor.pad_size["height"] / height, image.width * processor.pad_size["width"] / width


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
            "transformers reads it as one."
        ) from error
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()
