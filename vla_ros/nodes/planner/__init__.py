"""planner_node: cameras in, a slow decision out."""
