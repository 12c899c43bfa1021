"""The instructions that the kernels for Arm execute under emulation."""
