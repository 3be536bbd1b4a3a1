"""The commands: parse, call one stage, print."""
