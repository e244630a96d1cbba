"""The command line. Only this layer prints or exits.

A command has the name of its public function, and its parameters have the names of that function's
arguments. It passes them on with `options.given`, and `help.py` takes their explanations from the
function's docstring. Nothing heavy is imported before a command runs.
"""
