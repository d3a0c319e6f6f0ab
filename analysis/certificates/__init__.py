"""Counterexamples checked in interval arithmetic, by no engine. See docs/certificates.md."""

from spikelemma.analysis.certificates.folders import certify, check, verify

__all__ = ["certify", "check", "verify"]
