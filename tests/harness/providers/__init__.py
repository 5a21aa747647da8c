"""Scripted model providers on loopback, in the wire formats of OpenAI, Anthropic and Gemini.

tests/models/test_scripted_providers.py checks them with each provider's official client."""

from harness.providers.script import Reply
from harness.providers.server import Provider

__all__ = ["Provider", "Reply"]
