"""The probe of a live deployment: `collect` samples a window, and `diagnose` judges it."""
