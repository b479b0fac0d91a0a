"""The robot's body and what is around it, and proofs that a motion keeps the two apart."""
