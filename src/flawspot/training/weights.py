"""The weights that a run starts from: a pretrained backbone, an earlier model, or chance."""

import logging
from pathlib import Path

import huggingface_hub
import safetensors.torch
from safetensors import SafetensorError
from torch import nn

from flawspot.errors import FlawspotError, ModelError
from flawspot.runtime.manifest import FastSpec
from flawspot.runtime.modelfile import ModelFile
from flawspot.training.networks.network import Network

log = logging.getLogger(__name__)

# The repository on huggingface.co that holds each backbone's ImageNet weights.
_REPOSITORIES = {"mobilenetv4_conv_small": "timm/mobilenetv4_conv_small.e2400_r224_in1k"}
_FILE = "model.safetensors"


def pretrained_network(spec: FastSpec, class_count: int, file: Path | None) -> Network:
    file = file or _download(_REPOSITORIES[spec.backbone])
    try:
        return Network(spec, class_count, safetensors.torch.load(file.read_bytes()))
    except OSError as error:
        raise FlawspotError(f"{file}: {error.strerror}") from error
    except (SafetensorError, KeyError, RuntimeError) as error:
        raise FlawspotError(f"{file}: not a safetensors file of timm's {spec.backbone}") from error


def stored_network(model: ModelFile, class_count: int, path: Path) -> Network:
    """The network of `model`, with untrained outputs for any classes after its own."""
    try:
        network = Network(model.manifest.network, class_count)
        weights = safetensors.torch.load(model.weights)
        for name, fresh in network.state_dict().items():
            if name.startswith(("head.classes.", "head.outputs.")):
                fresh[: len(weights[name])] = weights[name]
                weights[name] = fresh
        network.load_state_dict(weights)
    except (SafetensorError, KeyError, RuntimeError) as error:
        raise ModelError(f"{path}: its weights do not fit its network") from error
    return network


def serialise(network: nn.Module) -> bytes:
    return safetensors.torch.save(
        {k: v.cpu().contiguous() for k, v in network.state_dict().items()}
    )


def _download(repository: str) -> Path:
    """Once the file is in the cache, no connection is opened."""
    if isinstance(cached := huggingface_hub.try_to_load_from_cache(repository, _FILE), str):
        return Path(cached)
    log.info("Downloading the pretrained backbone %s from huggingface.co, once.", repository)
    try:
        return Path(huggingface_hub.hf_hub_download(repository, _FILE, token=False))
    except Exception as error:  # the client passes on the errors of whichever HTTP library it uses
        raise FlawspotError(
            f"the pretrained backbone could not be downloaded ({type(error).__name__}). Fetch "
            f"https://huggingface.co/{repository}/resolve/main/{_FILE} on another computer and "
            "pass it with --backbone-weights, or train with --from-scratch"
        ) from error
