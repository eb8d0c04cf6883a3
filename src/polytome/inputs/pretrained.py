"""Pretrained weights, from the Hugging Face hub or a local folder."""

import contextlib
import functools
import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import safetensors.numpy

from polytome.errors import InputError, option
from polytome.nn.backbones import Backbone, build_backbone
from polytome.nn.bert import Bert

DEFAULT_BACKBONE = "facebook/dinov2-small"
COMPANION = "timm/mobilenetv3_large_100.ra_in1k"
"""Runs beside the default backbone. It is ten times quicker, and sees finer textures."""
PINNED_REVISIONS = {
    COMPANION: "96f46a1c52932f27492dff66c72378eb99b443a7",
    "facebook/dinov2-base": "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
    DEFAULT_BACKBONE: "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "timm/resnet50.a1_in1k": "767268603ca0cb0bfe326fa87277f19c419566ef",
}
"""So that a push to the hub cannot change a fit. All of these take ImageNet's preprocessing."""
_PINNED_ENCODERS = {
    "sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
}
_WEIGHTS_FILE = "model.safetensors"


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


_OTHER_BACKBONES = (
    f"Name a folder that holds {_WEIGHTS_FILE} with {option('backbone')}, or use what needs no "
    f"download: {option('features', 'colour')}, {option('features', 'pixels')}, "
    f"{option('features', 'autoencoder')}, or {option('classifier', 'cnn')}."
)
_OTHER_ENCODERS = (
    f"With {option('text_encoder')}, name a BERT like sentence-transformers/all-MiniLM-L6-v2 or a "
    f"folder that holds its {_WEIGHTS_FILE}, config.json and tokenizer.json. Without the option, "
    "text is read with no download."
)


@contextlib.contextmanager
def _fetching(name: str, what: str = "backbone", remedy: str = _OTHER_BACKBONES) -> Iterator[None]:
    try:
        yield
    # The hub's client raises its transport's errors, which share no base class.
    except Exception as error:
        lines = (line.strip() for cause in _causes(error) for line in str(cause).splitlines())
        reason = "\n".join(dict.fromkeys(filter(None, lines)))
        raise InputError(f"Cannot get the {what} {name!r}: {reason}\n{remedy}") from error


def _local(name: str | Path) -> Path | None:
    path = Path(name).expanduser()
    return path if path.exists() else None


def _hub_file(name: str, file: str, revision: str | None) -> Path | None:
    """None if the hub has no such file."""
    import huggingface_hub

    # The cached copy first, so that a later fit needs no network and gives the same result.
    cached = huggingface_hub.try_to_load_from_cache(name, file, revision=revision)
    if isinstance(cached, str):
        return Path(cached)
    if cached is not None:
        return None
    try:
        return Path(huggingface_hub.hf_hub_download(name, file, revision=revision))
    except Exception as error:
        # By status, as a mirror may not send the hub's own header for a missing file.
        responses = (getattr(cause, "response", None) for cause in _causes(error))
        if file != _WEIGHTS_FILE and any(getattr(r, "status_code", 0) == 404 for r in responses):
            return None
        raise


def _weights_file(name: str) -> Path:
    """One from the hub lies in a folder that is named after its commit."""
    if local := _local(name):
        return local / _WEIGHTS_FILE if local.is_dir() else local
    if found := _hub_file(name, _WEIGHTS_FILE, (PINNED_REVISIONS | _PINNED_ENCODERS).get(name)):
        return found
    raise FileNotFoundError(f"It has no {_WEIGHTS_FILE}.")


def _published(name: str, weights: Path, file: str) -> dict[str, Any]:
    """A JSON file that was published with the weights, if there is one."""
    path = weights.parent / file if _local(name) else _hub_file(name, file, weights.parent.name)
    try:
        return dict(json.loads(path.read_bytes())) if path and path.is_file() else {}
    except (TypeError, ValueError) as error:
        raise ValueError(f"Its {file} is damaged.") from error


def _config(name: str, weights: Path) -> dict[str, Any]:
    # A pinned backbone's are known, and those beside a file of another name may be another's.
    local, read = _local(name), functools.partial(_published, name, weights)
    if weights.name != _WEIGHTS_FILE or (name in PINNED_REVISIONS and not local):
        return {}
    config = read("config.json")
    return config if "pretrained_cfg" in config else config | read("preprocessor_config.json")


def backbone_name(backbone: str | Path) -> str:
    """Without the folders above it, which are no business of a model file."""
    return local.resolve().name if (local := _local(backbone)) else str(backbone)


def backbone_revision(name: str) -> str:
    """The hub's commit, or the checksum of weights that are local."""
    with _fetching(name):
        if not _local(name):
            return PINNED_REVISIONS.get(name) or _weights_file(name).parent.name
        with _weights_file(name).open("rb") as file:
            return f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"


def load_backbone(name: str, image_size: int) -> Backbone:
    with _fetching(name):
        file = _weights_file(name)
        weights, config = safetensors.numpy.load_file(file), _config(name, file)
    return build_backbone(weights, image_size, config)


def load_text_encoder(name: str) -> tuple[Bert, str]:
    """Also its tokenizer's JSON."""
    with _fetching(name, "text encoder", _OTHER_ENCODERS):
        read = functools.partial(_published, name, file := _weights_file(name))
        config, tokenizer = read("config.json"), read("tokenizer.json")
        if not (config and tokenizer):
            raise ValueError("It lacks config.json or tokenizer.json.")
        try:
            weights = safetensors.numpy.load_file(file)
            network = Bert.from_weights(weights, config | read("1_Pooling/config.json"))
        except KeyError as error:
            raise ValueError(f"It is no BERT, as it lacks {error}.") from None
    return network, json.dumps(tokenizer | {"padding": None}, separators=(",", ":"))
