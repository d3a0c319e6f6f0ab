"""Counterexamples checked in interval arithmetic, by no engine. See docs/certificates.md."""

from spikelemma.analysis.certificates.folders import Check, certify, check, verify

__all__ = ["Check", "certify", "check", "verify"]
