"""BIODISCOVER: a folder of photographs for each specimen, and sheets on where it is from."""
