"""The record as evidence: verification, anchors, replay and receipts."""
