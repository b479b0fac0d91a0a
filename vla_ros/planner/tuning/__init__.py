"""Trains LoRA on a labelled set, and calibrates it on episodes that were held out."""
