"""The debugger: explaining a finished run, stopping a running kernel, and line coverage."""
