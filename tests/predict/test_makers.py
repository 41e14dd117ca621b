"""Each library's models are run as their makers train and score them."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.models import WeightsEnum, get_model, get_model_weights
from torchvision.ops import FrozenBatchNorm2d

from pi_mmdet.core.options import ModelOptions
from pi_mmdet.predict.loading import load_detector
from tests.predict.scenes import saved, write_scenes
from tests.predict.test_networks import SSD, assert_saved, save_detr

transformers = pytest.importorskip("transformers")
SIZES = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 16, "decoder_ffn_dim": 16}
TINY = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}


@pytest.fixture(autouse=True)
def labels(workplace):
    torch.manual_seed(0)
    return write_scenes(workplace, 3)


def backbone():
    return transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 8], depths=[1, 1], out_indices=[1, 2])


def test_a_perfect_model_behind_a_processor_that_pads(labels, command):
    """The model returns the box that its processor would have given it to learn."""
    network, _ = save_detr()
    processor = transformers.DetrImageProcessor(
        size={"max_height": 48, "max_width": 48}, pad_size={"height": 64, "width": 56}
    )
    processor.save_pretrained("detr")
    person = labels["annotations"][0] | {"area": 1}
    example = processor(Image.open("images/000.png"), annotations={"image_id": 0, "annotations": [person]})
    last = network.bbox_predictor.layers[-1]
    last.weight.data[:], last.bias.data[:] = 0, torch.as_tensor(example["labels"][0]["boxes"][0]).logit()
    network.save_pretrained("detr")
    command("predict detr images/000.png --out out.json")
    assert saved()[0]["bbox"] == pytest.approx(person["bbox"], abs=0.01)

    # Where the people are at those fractions of the unpadded image, the model was trained without the padding.
    x, y, width, height = np.array(example["labels"][0]["boxes"][0].tolist()) * [96, 64, 96, 64]
    for each in labels["annotations"]:
        each["bbox"] = [x - width / 2, y - height / 2, width, height]
    Path("labels.json").write_text(json.dumps(labels))
    assert "Remove pad_size" in command("predict detr images --labels labels.json --out out.json", status=2)


@pytest.mark.parametrize("family", ["ConditionalDetr", "DeformableDetr"])
def test_other_classes_displace_no_box_of_a_person(family, command):
    options = {"num_feature_levels": 2, "decoder_layers": 2} if family == "DeformableDetr" else {}
    config = getattr(transformers, f"{family}Config")(
        backbone_config=backbone(), num_queries=130, id2label={0: "car", 1: "person", 2: "bus"}, **SIZES | options
    )
    getattr(transformers, f"{family}ForObjectDetection")(config).save_pretrained("model")
    getattr(transformers, f"{family}ImageProcessor")(size={"shortest_edge": 48, "longest_edge": 96}).save_pretrained(
        "model"
    )
    command("predict model images/000.png --out out.json")
    assert len(saved()) == 130


def grounding_dino():
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "person", "."]
    config = transformers.GroundingDinoConfig(
        backbone_config=backbone(),
        text_config={"model_type": "bert", "vocab_size": len(words), **TINY},
        num_queries=5,
        num_feature_levels=2,
        **SIZES | {"decoder_layers": 2},
    )
    images = transformers.GroundingDinoImageProcessor(size={"shortest_edge": 48, "longest_edge": 96})
    tokenizer = transformers.BertTokenizer(vocab={word: number for number, word in enumerate(words)})
    processor = transformers.GroundingDinoProcessor(images, tokenizer)
    return transformers.GroundingDinoForObjectDetection(config), processor, "person."


def owl():
    words = ["!", *"perso", "n</w>", "<|startoftext|>", "<|endoftext|>"]
    config = transformers.Owlv2Config(
        text_config={"vocab_size": len(words), "bos_token_id": 7, "eos_token_id": 8, **TINY},
        vision_config={"image_size": 32, "patch_size": 16, **TINY},
        projection_dim=16,
        initializer_factor=0.02,
    )
    tokenizer = transformers.CLIPTokenizer(
        vocab={word: number for number, word in enumerate(words)}, merges=[], pad_token="!", model_max_length=16
    )
    processor = transformers.Owlv2Processor(
        transformers.Owlv2ImageProcessor(size={"height": 32, "width": 32}), tokenizer
    )
    return transformers.Owlv2ForObjectDetection(config), processor, [["person"]]


@pytest.mark.parametrize("build", [grounding_dino, owl])
def test_a_model_that_takes_a_prompt_is_asked_for_a_person(build, command):
    network, processor, text = build()
    network.save_pretrained("model")
    processor.save_pretrained("model")
    command("predict model images --batch-size 2 --out out.json")
    with torch.no_grad():
        outputs = network.eval()(**processor(images=Image.open("images/000.png"), text=text, return_tensors="pt"))
    (found,) = processor.post_process_grounded_object_detection(outputs, threshold=0, target_sizes=[(64, 96)])
    assert_saved("000.png", found["boxes"].numpy(), found["scores"].numpy())


def test_bin_weights_load_with_the_conversion_service_turned_off(command, monkeypatch):
    monkeypatch.delenv("DISABLE_SAFETENSORS_CONVERSION", raising=False)
    network, _ = save_detr()
    Path("detr/model.safetensors").unlink()
    torch.save(network.state_dict(), "detr/pytorch_model.bin")
    load, while_loading = transformers.AutoModelForObjectDetection.from_pretrained, []

    def watched(*args, **kwargs):
        while_loading.append(os.environ.get("DISABLE_SAFETENSORS_CONVERSION"))
        return load(*args, **kwargs)

    monkeypatch.setattr(transformers.AutoModelForObjectDetection, "from_pretrained", watched)
    command("predict detr images --out out.json")
    assert saved() and while_loading == ["1"]
    assert "DISABLE_SAFETENSORS_CONVERSION" not in os.environ


def built_by_torchvision(monkeypatch, name, **options):
    """The network that torchvision builds for pretrained weights, with random ones in their place."""
    with monkeypatch.context() as patch:
        patch.setattr(WeightsEnum, "get_state_dict", lambda *_, **__: {})
        patch.setattr(torch.nn.Module, "load_state_dict", lambda *_, **__: None)
        return get_model(name, **options).eval()


def network_of(name, monkeypatch):
    import pi_mmdet.plugins.detectors.torch_vision as kind

    built = []
    monkeypatch.setattr(kind, "network_hash", lambda network, device: built.append(network))
    load_detector(ModelOptions(f"torchvision://{name}", "model.pth"))
    return built[0]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["retinanet_resnet50_fpn", "fcos_resnet50_fpn"])
def test_published_weights_as_a_checkpoint_give_the_published_features(name, monkeypatch):
    published = built_by_torchvision(monkeypatch, name, weights=get_model_weights(name).DEFAULT)
    first = next(layer for layer in published.modules() if isinstance(layer, FrozenBatchNorm2d))
    first.running_var[:] = 1e-5
    torch.save(published.state_dict(), "model.pth")
    network, image = network_of(name, monkeypatch), torch.rand(1, 3, 32, 32)
    with torch.no_grad():
        ours, theirs = (each.backbone(image)["0"] for each in (network, published))
    assert (ours - theirs).abs().max() < 1e-4 * theirs.abs().max()
    assert network.score_thresh == 0.05


def test_ssdlite_that_was_trained_from_imagenet_weights(monkeypatch):
    trained = built_by_torchvision(monkeypatch, SSD, weights_backbone="DEFAULT", num_classes=2)
    torch.save(trained.state_dict(), "model.pth")
    torch.testing.assert_close(network_of(SSD, monkeypatch).state_dict(), trained.state_dict())


def test_a_misspelt_class_beside_a_right_one_is_refused(command):
    save_detr(("rider", "person"))
    assert "has no class ridr" in command("predict detr images --person-ids person,ridr --out out.json", status=2)


def test_an_mmdetection_model_with_the_users_own_coder_is_not_identified():
    import pi_mmdet.plugins  # noqa: F401  MMDetection cannot be imported before its patches.

    # isort: split
    from mmdet.models.task_modules import DeltaXYWHBBoxCoder
    from mmdet.registry import MODELS, TASK_UTILS
    from mmengine.registry import DefaultScope

    from pi_mmdet.plugins.running import load_config

    TASK_UTILS.register_module(
        "OwnCoder", force=True, module=type("OwnCoder", (DeltaXYWHBBoxCoder,), {"__module__": "own"})
    )
    with DefaultScope.overwrite_default_scope("mmdet"):
        torch.save(MODELS.build(load_config("faster_rcnn_small_synthetic").model).state_dict(), "model.pth")
    Path("own.py").write_text(
        "_base_ = 'pi_mmdet::faster_rcnn_small_synthetic.py'\n"
        "model = dict(rpn_head=dict(bbox_coder=dict(type='OwnCoder')))"
    )
    models = [load_detector(ModelOptions(config, "model.pth")) for config in ("faster_rcnn_small_synthetic", "own.py")]
    assert [each.is_identified for each in models] == [True, False]
