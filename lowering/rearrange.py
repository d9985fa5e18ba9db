"""Moving lanes about, in registers and in masks."""
