"""motion_node: action chunks in, controller commands out. It never imports torch."""
