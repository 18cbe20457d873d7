"""The kinds of metadata that several photo formats share, a module each."""
