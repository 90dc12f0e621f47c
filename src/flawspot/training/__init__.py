"""Training: the only package that imports PyTorch."""

import os

# The Hugging Face client reads this once, when timm imports it.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
