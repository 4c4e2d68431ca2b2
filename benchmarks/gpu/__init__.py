"""`make gpu-bench`: polykern beside its peers on one GPU."""
