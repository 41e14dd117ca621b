"""Small networks with random weights give what their own libraries give."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.models import get_model
from torchvision.transforms.functional import to_tensor

from pi_mmdet.core.options import ModelOptions
from pi_mmdet.predict.loading import load_detector
from pi_mmdet.remedies.steps import run_pass
from tests.predict.scenes import saved, write_scenes

SSD = "ssdlite320_mobilenet_v3_large"


@pytest.fixture(autouse=True)
def colourful_images(workplace):
    """Noise, so that a swap of channels shows."""
    write_scenes(workplace, 3)
    random = np.random.default_rng(0)
    for path in sorted(Path("images").iterdir()):
        noise = random.integers(0, (256, 128, 32), (*Image.open(path).size[::-1], 3), np.uint8)
        Image.fromarray(noise).save(path)
    torch.manual_seed(0)


def assert_saved(name, boxes, scores):
    own = [each for each in saved() if each["file_name"] == name]
    found = np.array([[*each["bbox"], each["score"]] for each in own])
    expected = np.column_stack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2], scores])
    assert len(expected)
    np.testing.assert_allclose(np.sort(found, axis=0), np.sort(expected, axis=0), atol=1e-3)


def save_ssd(classes):
    network = get_model(SSD, weights=None, weights_backbone=None, num_classes=classes).eval()
    torch.save({"model": network.state_dict()}, "ssd.pth")
    return network


@pytest.mark.parametrize(("classes", "flag", "person"), [(91, "", 1), (2, "", 1), (3, "--person-ids 2", 2)])
def test_torchvision(classes, flag, person, command):
    network = save_ssd(classes)
    if classes == 91:
        for layer in network.head.classification_head.module_list:
            layer[-1].bias.data[1::91] += 3
        torch.save(network.state_dict(), "ssd.pth")
    command(f"predict torchvision://{SSD} images/001.png --checkpoint ssd.pth --out out.json {flag}")
    with torch.no_grad():
        (found,) = network([to_tensor(Image.open("images/001.png"))])
    assert_saved("001.png", *(found[key][found["labels"] == person].numpy() for key in ("boxes", "scores")))


def save_detr(names=("cat", "person"), **settings):
    transformers = pytest.importorskip("transformers")
    backbone = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 8], depths=[1, 1], out_indices=[2])
    sizes = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 16, "decoder_ffn_dim": 16}
    config = transformers.DetrConfig(
        backbone_config=backbone, num_queries=6, id2label=dict(enumerate(names)), init_std=0.5, **sizes, **settings
    )
    network = transformers.DetrForObjectDetection(config).eval()
    network.class_labels_classifier.weight.data *= 0.1
    network.class_labels_classifier.bias.data[1] += 2
    network.save_pretrained("detr")
    processor = transformers.DetrImageProcessor(size={"shortest_edge": 48, "longest_edge": 96})
    processor.save_pretrained("detr")
    return network, processor


def test_transformers_in_batches_gives_each_images_own_detections(command):
    network, processor = save_detr()
    command("predict detr images --batch-size 3 --out out.json")
    for path in Path("images").iterdir():
        image = Image.open(path)
        with torch.no_grad():
            outputs = network(**processor(images=image, return_tensors="pt"))
        (found,) = processor.post_process_object_detection(outputs, 0, [image.size[::-1]])
        assert_saved(path.name, *(found[key][found["labels"] == 1].numpy() for key in ("boxes", "scores")))


def test_other_weights_or_preprocessing_in_the_same_folder_are_run_again(command):
    line = "predict detr images --out out.json"
    save_detr()
    command(line)
    assert "3 of 3 images were cached" in command(line)
    _, processor = save_detr()
    assert "cached" not in command(line)
    processor.do_normalize = False
    processor.save_pretrained("detr")
    assert "cached" not in command(line)


def test_a_models_own_code_never_runs(command):
    save_detr()
    Path("detr/own.py").write_text(f"open({str(Path('ran').absolute())!r}, 'w')")
    config = json.loads(Path("detr/config.json").read_text())
    config["auto_map"] = {"AutoConfig": "own.Config", "AutoModelForObjectDetection": "own.Model"}
    config["attn_implementation"] = config["_attn_implementation"] = "owner/kernel"
    Path("detr/config.json").write_text(json.dumps(config))
    command("predict detr images --out out.json")
    Path("detr/config.json").write_text(json.dumps(config | {"model_type": "unheard_of"}))
    assert "needs its own code" in command("predict detr images --out out.json", status=2)
    assert not Path("ran").exists()


def test_a_model_without_a_detection_head_or_a_person_class_is_refused(command):
    network, _ = save_detr(("cat", "dog"))
    assert "its classes are 0 cat, 1 dog" in command("predict detr images --out out.json", status=2)
    command("predict detr images --person-ids Dog --out out.json")
    network.model.save_pretrained("detr")
    assert "would be random" in command("predict detr images --out out.json", status=2)


def test_mmdetection(command):
    from mmdet.apis import inference_detector, init_detector

    from pi_mmdet.plugins.running import load_config

    cfg = load_config("faster_rcnn_small_synthetic")
    network = init_detector(cfg, None, palette="random", device="cpu")
    classes = ["car"] * network.roi_head.bbox_head.num_classes
    classes[-1] = "pedestrian"
    network.roi_head.bbox_head.fc_cls.bias.data[len(classes) - 1] += 2
    torch.save({"state_dict": network.state_dict(), "meta": {"dataset_meta": {"classes": classes}}}, "model.pth")
    command("predict faster_rcnn_small_synthetic images --checkpoint model.pth --batch-size 3 --out out.json")
    for path in Path("images").iterdir():
        found = inference_detector(network, str(path)).pred_instances
        people = found[found.labels == len(classes) - 1]
        assert_saved(path.name, people.bboxes.numpy(), people.scores.numpy())


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("torchvision://resnet18", "has no detector 'resnet18'"),
        (f"torchvision://{SSD} --device cuda:99", "--device cuda:99 cannot be used"),
        (f"torchvision://{SSD} --checkpoint ssd.pth", "its classes are 1, 2. Pass --person-ids"),
        ("faster_rcnn_small_synthetic", "Pass --checkpoint"),
        ("faster_rcnn_small_synthetic --checkpoint ssd.pth", "holds no state_dict"),
        ("hf://detr", "Write hf://owner/model"),
        ("hf://owner/model --checkpoint ssd.pth", "has its own weights"),
    ],
)
def test_a_model_that_cannot_run_is_refused(model, message, command):
    if "ssd.pth" in model:
        save_ssd(3)
    assert message in command(f"predict {model} images --out out.json", status=2)


@pytest.mark.parametrize("model", ["detr", f"torchvision://{SSD}", "faster_rcnn_small_synthetic"])
def test_a_model_that_scales_its_input_sees_more_pixels_at_a_higher_resolution(model):
    if model == "detr":
        save_detr()
    elif SSD in model:
        save_ssd(2)
    else:
        from mmdet.apis import init_detector

        from pi_mmdet.plugins.running import load_config

        torch.save(
            {"state_dict": init_detector(load_config(model), palette="random", device="cpu").state_dict()}, "ssd.pth"
        )
    detector = load_detector(ModelOptions(model, None if model == "detr" else "ssd.pth"))
    widths = []

    def record(layer, inputs):
        widths.extend(
            [inputs[0].shape[-1]] if getattr(layer, "in_channels", 0) == 3 and hasattr(layer, "weight") else []
        )

    with torch.nn.modules.module.register_module_forward_pre_hook(record):
        first, _, again = (run_pass(detector, [Image.new("RGB", (96, 54), "grey")], zoom) for zoom in (1, 2, 1))
    assert widths[1] == pytest.approx(2 * widths[0], abs=1) and widths[2] == widths[0] and first == again
