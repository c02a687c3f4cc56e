"""The machine that the tool runs on."""
