"""The two phases of the gradient: moments with the data clamped, and with the machine running free."""
