"""The files inside a bag: one small interface, and a module for each format."""
