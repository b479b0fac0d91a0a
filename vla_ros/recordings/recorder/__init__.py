"""From live messages to bags: episodes for `vla-ros record`, and fault bags."""
