"""Pretrained weights, from the Hugging Face hub or a local folder."""

from pathlib import Path

import safetensors
import safetensors.numpy

from polytome.errors import InputError, option
from polytome.nn.backbones import Backbone, build_backbone

DEFAULT_BACKBONE = "facebook/dinov2-small"
_WEIGHTS_FILE = "model.safetensors"


def _weights_file(name: str) -> Path:
    if (local := Path(name).expanduser()).exists():
        return local / _WEIGHTS_FILE if local.is_dir() else local
    import huggingface_hub

    # The cached copy first, so that a later fit needs no network and gives the same result.
    cached = huggingface_hub.try_to_load_from_cache(name, _WEIGHTS_FILE)
    return Path(
        cached if isinstance(cached, str) else huggingface_hub.hf_hub_download(name, _WEIGHTS_FILE)
    )


def backbone_name(backbone: str | Path) -> str:
    """Without the folders above it, which are no business of a model file."""
    path = Path(backbone).expanduser()
    return path.resolve().name if path.exists() else str(backbone)


def load_backbone(name: str, image_size: int) -> Backbone:
    try:
        weights = safetensors.numpy.load_file(_weights_file(name))
    # The hub's client raises its transport's errors, which share no base class.
    except Exception as error:
        reason = str(error).strip().partition("\n")[0]
        raise InputError(
            f"Cannot get the weights of {name!r}: {reason}\nName a folder that holds "
            f"{_WEIGHTS_FILE} with {option('backbone')}, or use what needs no download: "
            f"{option('features', 'colour')}, {option('features', 'pixels')}, "
            f"{option('features', 'autoencoder')}, or {option('classifier', 'cnn')}."
        ) from error
    return build_backbone(weights, image_size)
