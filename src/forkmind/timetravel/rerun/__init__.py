"""Running a program again against the answers that it got before."""
