"""Interest weights and drift detection, after Xu (2014). `detector.DriftDetector` is the way in."""
