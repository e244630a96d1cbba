"""The command line: one thin module a command. Only this layer prints or exits."""
