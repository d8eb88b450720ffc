"""Argument parsing and printing. Nothing heavy is imported until the arguments are parsed."""
