"""Questions about flows and runs: explanations, verification, simulation and proofs."""
