# `dpsweep run` adds this machine's free memory and its GPUs as limits.
cores: all
