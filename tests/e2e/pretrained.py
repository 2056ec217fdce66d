"""ImageNet backbones from the Hugging Face Hub, kept in its usual cache."""

import os
from pathlib import Path

import pytest


def imagenet_folder(network):
    """The snapshot of "resnet18" or "resnet50". Skips the test if it is neither cached nor to be had."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    hub = pytest.importorskip("huggingface_hub")
    repository = f"timm/{network}.a1_in1k"
    for offline in (True, False):
        try:
            return Path(hub.hf_hub_download(repository, "model.safetensors", local_files_only=offline)).parent
        except OSError as error:
            failure = error
    pytest.skip(f"cannot fetch {repository}: {failure}")
