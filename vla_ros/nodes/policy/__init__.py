"""policy_node: sensor topics in, action chunks out."""
