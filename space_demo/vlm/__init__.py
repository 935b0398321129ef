"""Vision-language models: loading them, and asking them about pictures."""
