"""The subcommands of `repeats`. Heavy imports wait inside the commands, so that --help is instant."""
