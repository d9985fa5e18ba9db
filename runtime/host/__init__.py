"""What the host process and its operating system must be asked, or kept from changing."""
