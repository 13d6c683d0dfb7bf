"""Some dependencies report their use to their makers. firth turns that off."""

import os

_SWITCHES = {
    "ORT_DISABLE_TELEMETRY": "1",  # ONNX Runtime, which would also store a device id
    "HF_HUB_DISABLE_TELEMETRY": "1",  # the hub's client, transformers and sentence-transformers
    "RAY_USAGE_STATS_ENABLED": "0",
}


def turn_off() -> None:
    """Call this before importing an optional dependency, since each reads its switch on import."""
    for name, value in _SWITCHES.items():
        os.environ.setdefault(name, value)
