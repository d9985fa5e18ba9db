"""What a launch tells its caller: faults, warnings, findings and printed text."""
