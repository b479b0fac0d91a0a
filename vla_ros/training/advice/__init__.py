"""Reads demonstrations, without their pixels, and recommends how to sample them."""
