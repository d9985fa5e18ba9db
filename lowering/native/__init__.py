"""The run-time library, written as IR so that installing needs no C compiler."""
