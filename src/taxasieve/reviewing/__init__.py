"""The server and page in which an expert checks predictions."""
