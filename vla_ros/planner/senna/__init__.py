"""Senna: LLaVA over six views of the road, each shrunk to a few tokens."""
