"""The local web server: its routes, and who may call them."""
