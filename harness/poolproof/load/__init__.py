"""Load: open-loop traffic from Locust, in a child process, set beside what the taps see."""
