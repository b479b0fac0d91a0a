"""Policies across a websocket, in openpi's protocol: the client and the server."""
