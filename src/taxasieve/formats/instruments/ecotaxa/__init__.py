"""EcoTaxa archives: tables of objects with their images, in a folder or a zip file."""
