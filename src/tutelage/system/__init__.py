"""What the operating system is asked for: outputs, locks, signals and the terminal."""
